"""A site's word that a cause does not count on some nodes, for a while."""

from datetime import UTC, datetime

from pydantic import Field, field_validator

from provisioning.model.errors import RackctlError
from provisioning.model.names import expand
from provisioning.model.section import Section


class Silence(Section):
    nodes: str
    cause: str
    part: str | None = None
    reason: str = Field(pattern=r"\S")
    until: datetime

    @field_validator("nodes")
    @classmethod
    def _is_a_host_range(cls, nodes: str) -> str:
        try:
            expand(nodes)
        except RackctlError as error:
            raise ValueError(str(error)) from None
        return nodes

    @field_validator("until", mode="before")
    @classmethod
    def _is_a_date(cls, until: object) -> datetime:
        try:
            moment = datetime.fromisoformat(str(until))
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            raise ValueError("write it like 2027-01-31, or 2027-01-31 18:00") from None

    def covers(self, name: str, now: float) -> bool:
        return now < self.until.timestamp() and name in expand(self.nodes)
