"""The `slurm` section of site.yml: which nodes run slurmd, and what each offers."""

from typing import Annotated

from pydantic import Field, PositiveInt, field_validator

from provisioning.model.section import Section

_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]


class SlurmProfile(Section):
    sockets: PositiveInt | None = None
    cores_per_socket: PositiveInt | None = None
    threads_per_core: PositiveInt | None = None
    memory_mib: PositiveInt | None = None
    gpu_type: _Name | None = None
    partition: _Name = "main"

    @field_validator("partition")
    @classmethod
    def _is_not_reserved(cls, name: str) -> str:
        if name.lower() == "default":
            raise ValueError("Slurm keeps the name 'default' for itself; choose another")
        return name


class Slurm(Section):
    profiles: dict[str, SlurmProfile] = Field(min_length=1)
    controller: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]*$")

    def of_profile(self, name: str | None) -> SlurmProfile | None:
        return next((each for key, each in self.profiles.items() if key.lower() == (name or "").lower()), None)
