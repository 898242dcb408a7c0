"""Keep passwords and tokens out of what is passed on to others."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from seatrial.core.spec import Spec

REMOVED = "[removed]"
_SECRET = (
    r"(?:token(?!s|iz)|secret|passw(?:or)?d|passphrase|credentials?|signature|cookie|authorization"
    r"|(?:api|access|private|licen[sc]e|auth|account|job|secret)[-_]?key(?:[-_]?id)?)"
)
_SECRET_VARIABLE = re.compile(
    rf"{_SECRET}|(^|_)(key|pass|pwd|pw|auth|pat|sas)(_|$)|licen[sc]e", re.IGNORECASE
)
# These tune the hardware and its libraries, so a case cannot be reproduced without them.
_TUNING = re.compile(
    r"(NCCL|RCCL|TORCH|PYTORCH|OFI|FI|CUDA|CUBLAS\w*|CUDNN|NVIDIA|NVSHMEM|HIP\w*|HSA|ROCR|ROCM"
    r"|MIOPEN|UCX|UCC|OMPI|PRTE|PMIX|MPICH|MPIR|MPI4PY|I_MPI|HYDRA|OMP|KMP|MKL|OPENBLAS|GLOO|HPL"
    r"|SEATRIAL|SLURM)_\w+|PATH|LD_LIBRARY_PATH|LD_PRELOAD|PYTHONPATH"
)
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s"'&,;]+)"""
_A_FIGURE = r"token\W{1,4}[\d.,]{1,9}(?!\w)"  # as in "time to first token: 45.2 ms"
_NAMED = re.compile(
    rf"""((?!{_A_FIGURE}){_SECRET}["']?[ \t]*[=:][ \t]*(?:(?:bearer|basic) )?){_VALUE}""",
    re.IGNORECASE,
)
# The line with which a log gives the command that started a job. It holds all its variables.
_LAUNCH = re.compile(
    r"(# [\d-]{10} [\d:]{8} UTC: (?!the attempt begins$)"
    r"|^# (?=.* seatrial\.suites\.commands\.start ))(.*)",
    re.MULTILINE,
)
_IN_TEXT = (
    _NAMED,
    re.compile(rf"(\B--?[\w-]{{0,40}}?{_SECRET}[ \t]+)(?!-){_VALUE}", re.IGNORECASE),
    re.compile(r"(\bBearer )[\w.~+/=-]{8,}"),
    re.compile(r"(://)[^/\s@]+(?=@)"),
    re.compile(r"([?&](?:sig|key)=)[^\s&\"']+"),
    re.compile(r"()\b(?:hf_|gh[ps]_|glpat-|nvapi-|sk-|AKIA)[\w-]{16,}"),
)
# No pattern above matches a text that has none of these, and they are far quicker to look for.
_SIGNS = (
    *("token", "secret", "pass", "credential", "sig", "cookie", "authorization", "key", "bearer"),
    *("://", "hf_", "ghp_", "ghs_", "glpat-", "nvapi-", "sk-", "akia"),
)
# A failed case's cause quotes the health checks of all its nodes.
_SERIAL = re.compile(r"(?<![\w.-])(([\w.-]+): [^\s:]+ \([^()\n]*serial )[^\s)]+")
_SECRET_FLAG = re.compile(rf"--?[\w-]*{_SECRET}", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"(?:--env=|APPTAINERENV_)?([A-Z_][A-Z0-9_]*)=(.*)", re.DOTALL)
# A shorter value would also match ordinary words.
_SHORTEST_SECRET, _SHORTEST_OTHER = 4, 8


def may_be_passed_on(name: str, value: str) -> bool:
    """Any variable that is not known to tune the hardware may hold a secret."""
    if _SECRET_VARIABLE.search(name) or any(x.search(value) for x in _IN_TEXT):
        return False
    return bool(_TUNING.fullmatch(name) or re.fullmatch(r"[\d.]{0,7}|true|false", value))


def _is_opaque(value: str) -> bool:
    """Whether it could be a token, and is safe to look for in any text."""
    return len(value) >= _SHORTEST_OTHER and not value.startswith("/")


class Redactor:
    """It learns secrets from variables and command lines, and removes them wherever they occur."""

    def __init__(self, names: Iterable[str] = (), other_nodes: Iterable[str] = ()) -> None:
        """`names` are those of nodes and cases. They stay, even if a variable holds one.

        The serial numbers of `other_nodes` go.
        """
        self._other_nodes = frozenset(other_nodes)
        self._names, self._values = "\n".join(names), set[str]()

    def learn(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            if may_be_passed_on(name, value) or value in self._names:
                continue
            is_secret = _SECRET_VARIABLE.search(name) and value.lower() not in ("true", "false")
            if _is_opaque(value) or (is_secret and len(value) >= _SHORTEST_SECRET):
                self._values.add(value)

    def learn_from_shell(self, environment: Mapping[str, str]) -> None:
        """Jobs inherit the user's variables, and a program may print them."""
        named = (x for x in environment if re.search(_SECRET, x, re.IGNORECASE))
        self.learn({x: environment[x] for x in named if len(environment[x]) >= _SHORTEST_OTHER})

    def words(self, words: Iterable[str]) -> list[str]:
        """A command line. One word may be another command line, as ssh takes it."""
        cleaned, previous = [], ""
        for word in words:
            if assigned := _ASSIGNMENT.fullmatch(word):
                self.learn({assigned[1]: assigned[2]})
                is_secret = _SECRET_VARIABLE.search(assigned[1])
                start = word[: assigned.start(2)]
                cleaned.append(start + REMOVED if is_secret else self._patterns(word))
            elif _SECRET_FLAG.fullmatch(previous) and not word.startswith("-"):
                self.learn({"token": word})
                cleaned.append(REMOVED)
            else:
                for named in _NAMED.finditer(word):
                    self.learn({"token": named[0].removeprefix(named[1])})
                cleaned.append(self._line(word) if " " in word else self._patterns(word))
            previous = word
        return cleaned

    def text(self, text: str) -> str:
        """Without the launcher's commands, which also name users, keys and accounts."""
        if "# " not in text:
            return self._patterns(text)
        for _, command in _LAUNCH.findall(text):
            self._line(command)
        return self._patterns(_LAUNCH.sub(rf"\1{REMOVED}", text))

    def content(self, value: Any, key: str = "") -> Any:
        """What a JSON file holds. Variables are left out, so that a spec can still be run."""
        if isinstance(value, str):
            if re.fullmatch(rf"\w*{_SECRET}", key, re.IGNORECASE) and value:
                return REMOVED
            return self.text(value)
        if isinstance(value, list):
            if key.endswith(("command", "run", "flags")) and all(isinstance(x, str) for x in value):
                words = self.words(value)
                return [] if key == "command" else words  # That is the launcher's.
            return [self.content(x, key) for x in value]
        if not isinstance(value, dict):
            return value
        if key in ("env", "variables"):
            return dict(self._variables(value))
        return {name: self.content(each, name) for name, each in value.items()}

    def _variables(self, variables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for name, value in variables.items():
            if isinstance(value, dict):  # A result lists them by node.
                yield name, dict(self._variables(value))
            elif may_be_passed_on(name, str(value)):
                yield name, value
            else:
                self.learn({name: str(value)})

    def _line(self, line: str) -> str:
        try:
            words = shlex.split(line) if "=" in line else []
        except ValueError:
            words = line.split()
        if len(words) < 2 or (cleaned := self.words(words)) == words:
            return self._patterns(line)
        return shlex.join(cleaned)

    def _patterns(self, text: str) -> str:
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, REMOVED)
        if self._other_nodes and "serial " in text:
            text = _SERIAL.sub(
                lambda x: x[1] + REMOVED if x[2] in self._other_nodes else x[0], text
            )
        lowered = text.lower()
        for pattern in _IN_TEXT if any(sign in lowered for sign in _SIGNS) else ():
            text = pattern.sub(rf"\1{REMOVED}", text)
        return text


def for_specs(specs: Iterable[Spec]) -> Redactor:
    """One that knows the secrets in their variables and arguments."""
    listed = list(specs)
    redactor = Redactor(name for spec in listed for name in (spec.folder, *spec.nodes))
    for spec in listed:
        redactor.content({"env": spec.env, "settings": spec.settings})
    return redactor
