"""A recipe's `launch` section: how its workload is started."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from benchwatch.model.fields import File, OneOrMany, Section, Text
from benchwatch.model.helm import Helm
from benchwatch.model.serving import Variable
from benchwatch.model.site import Cluster, SlurmCluster
from benchwatch.model.slurm import Container, Slurm, Upload

_LAUNCH_DETAILS = ("dynamo_version", "env", "container", "files")


def _switched(value: Any) -> Any:
    return {} if value is True else None if value is False else value


class Launch(Section):
    helm: Helm | None = None
    """On Kubernetes: a chart."""
    manifests: Annotated[OneOrMany[File], Field(min_length=1)] | None = None
    """For serving on Kubernetes: files to deploy."""
    dynamo_version: Annotated[Text, Field(pattern=r"^\d+\.\d+\.\d+$")] | None = None
    """In the image, for a DynamoGraphDeployment whose image's tag is no version."""
    command: Annotated[OneOrMany[Text], Field(min_length=1)] | None = None
    """On a local or Slurm cluster: an argument list, run in the recipe's folder."""
    env: dict[Variable, Text] = {}
    """Further variables for `command` or `slurm`."""
    slurm: Slurm | None = None
    """On Slurm: the command's job, or without a command a Dynamo server."""
    container: Annotated[
        Container | None, BeforeValidator(_switched, json_schema_input_type=bool | Container | None)
    ] = None
    """On Slurm: run the command inside `image`, through pyxis. An image pinned by digest needs enroot 3.5."""
    files: OneOrMany[Upload] = []
    """On Slurm: files and folders to upload, beyond those that the command names by a relative path."""

    @model_validator(mode="after")
    def _one_launcher(self) -> Self:
        if len(self._named_launchers()) != 1:
            keys = ", ".join(f"`{key}`" for key in type(self).model_fields if key not in _LAUNCH_DETAILS)
            raise ValueError(f"give one of {keys}")
        if not (self.command or self.slurm):
            for key in (key for key in ("env", "container", "files") if getattr(self, key)):
                raise ValueError(f"`{key}` goes with `command` or `slurm`; a chart takes such things through `set`")
        if self.files and not self.command:
            raise ValueError("`files` goes with `command`; a Dynamo server's are in `slurm.scripts_dir`")
        if self.slurm:
            self.slurm.check(has_command=bool(self.command))
        return self

    def _named_launchers(self) -> list[str]:
        named = [key for key, value in self if value is not None and key not in _LAUNCH_DETAILS]
        return [key for key in named if not (key == "command" and self.slurm)]

    @property
    def launcher(self) -> str:
        """The key that says how to launch, which is also the name of its module in `launchers/`."""
        return self._named_launchers()[0]

    def is_in_a_container(self, cluster: Cluster) -> bool:
        """On Slurm: a command if it asks for one, and a Dynamo server wherever there are containers."""
        return isinstance(cluster, SlurmCluster) and bool(self.container or (cluster.containers and not self.command))
