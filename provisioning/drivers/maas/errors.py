"""The ways in which talking to MAAS fails."""


class MaasError(Exception):
    pass


class Unavailable(MaasError):
    """No answer, a server error or database contention. A write may have been carried out all the same."""


class Refused(MaasError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
