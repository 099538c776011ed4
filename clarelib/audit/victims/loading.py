"""A prompted model in the form that the engine takes, in this process or on a worker."""

from typing import Any, NamedTuple

from clarelib.audit.victims.prompts import Prompted


class PromptedVictim(NamedTuple):
    prompted: Prompted

    def as_classifier(self, runner: Any) -> Any:
        # Each is imported only now, since it loads torch.
        if self.prompted.is_served:
            from clarelib.audit.victims.served import ServedModel

            return ServedModel(self.prompted)

        from clarelib.audit.victims.local import LocalModel

        return LocalModel(self.prompted, runner)
