"""Finds, in the ends of a job's logs, the host that did not log what all the others did."""

import re
from collections import Counter, defaultdict

from provisioning.checks.text import quoted
from provisioning.drivers.training.prefixes import parse_line
from provisioning.model.training import Worker

_VARYING = re.compile(r"0x[\da-f]+|\d+")
_FEWEST = 3
_MOST_FORMS = 300


class Silence:
    def __init__(self) -> None:
        self._forms: dict[Worker | int, dict[str, str]] = defaultdict(dict)
        """By host, rank or srun's task: its last line of each form, the latest last."""

    def read(self, end_of_a_log: str, own: Worker) -> None:
        for line in map(parse_line, end_of_a_log.splitlines()):
            speaker = Worker(host=line.host) if line.host and line.task is None else line.task
            if line.text.strip() and (speaker := own if own != Worker() else speaker) is not None:
                forms, form = self._forms[speaker], _VARYING.sub("0", line.text[:160])
                forms.pop(form, None)
                forms[form] = line.text
                if len(forms) > _MOST_FORMS:
                    del forms[next(iter(forms))]

    def silent(self) -> dict[Worker | int, str]:
        """Each with the line that it lacks. Its own last line must be one that the others went past."""
        speakers, found = len(self._forms), {}
        counts = Counter(form for forms in self._forms.values() for form in forms)
        common = {form for form, count in counts.items() if max(speakers * 0.9, _FEWEST) - 1 <= count < speakers}
        for speaker, forms in self._forms.items() if speakers >= _FEWEST else ():
            last, lacking = next(reversed(forms)), common - forms.keys()
            witness = (
                next((each for each in self._forms.values() if last in each and lacking & each.keys()), {})
                if lacking
                else {}
            )
            later = list(witness)[list(witness).index(last) + 1 :] if witness else []
            if form := next((each for each in later if each in lacking), None):
                found[speaker] = quoted(witness[form])
        return found
