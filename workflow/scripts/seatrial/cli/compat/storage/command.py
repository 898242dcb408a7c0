"""The words that choose a command, in v2.0's order or v3.0's, and the options that it takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from seatrial.cli.compat.storage.grammar import COMMANDS, SHARED
from seatrial.cli.compat.storage.grammar_v3 import (
    ALIASES,
    BENCHMARKS,
    HELP,
    NEW_COMMANDS,
    NEWER,
    NEWER_SHARED,
    UNSUPPORTED,
)
from seatrial.cli.compat.storage.log import CommandError
from seatrial.cli.compat.storage.option import MEMORY, PROGRAM, Option, Table
from seatrial.cli.compat.storage.results_dir import DIVISIONS
from seatrial.core.config.settings import nearest

_HELP = ("-h", "--help", "--help_all", "--help-all")
_SYNONYMS = {"vectordb run": "run-search", "history list": "show", "history replay": "rerun"}
_FORMS = f"""\
MLPerf Storage's method, with mlpstorage's command line. Results are not official.

v3.0's form, with the division first. It uses v3.0's rules and results tree:
  {PROGRAM} init ORGANIZATION [DIR]
  {PROGRAM} {{closed,open,whatif}} training MODEL COMMAND [file] [options]
  {PROGRAM} {{closed,open,whatif}} checkpointing MODEL COMMAND [file] [options]
  {PROGRAM} {{open,whatif}} vectordb INDEX {{datagen,run}} [file] [options]

v2.0's form, with v2.0's folders:
  {PROGRAM} {{training,checkpointing}} COMMAND --model MODEL [options]
  {PROGRAM} vectordb {{datagen,run-search}} [options]
"""
_DATAGEN_MEMORY = Option(
    "--client-host-memory-in-gb -cm",
    "each host's memory, in GiB; closed and open then default to five times as much data",
    None,
    MEMORY,
)


def _all_commands() -> Table:
    table: Table = {program: {} for program in COMMANDS | NEW_COMMANDS}
    for program, commands in COMMANDS.items():
        for name, (text, own) in commands.items():
            newer = NEWER.get((program, name), ())
            table[program][name] = (text, (*own, *newer, *SHARED, *NEWER_SHARED))
    for program, commands in NEW_COMMANDS.items():
        table[program] |= commands
    return table


ALL_COMMANDS = _all_commands()


@dataclass(frozen=True)
class Command:
    program: str
    name: str  # as v2.0 calls it
    division: str | None  # None in v2.0's form
    words: str  # as typed
    subject: str | None = None  # the model or the index, if it is among the words

    @property
    def about(self) -> str:
        return ALL_COMMANDS[self.program][self.name][0]

    @property
    def options(self) -> list[Option]:
        found = list(ALL_COMMANDS[self.program][self.name][1])
        if self.division and (self.program, self.name) == ("training", "datagen"):
            found.append(_DATAGEN_MEMORY)
        if self.division:
            is_own = {"data_dir"} if self.program == "vectordb" else set()
            found = [
                x if x.name in is_own else replace(x, help=HELP.get(x.name, x.help)) for x in found
            ]
        return [replace(x, flags=f"{x.flags} {ALIASES.get(x.name, '')}") for x in found]

    @property
    def older_flags(self) -> list[str]:
        """Those that it has in v2.0."""
        _, own = COMMANDS.get(self.program, {}).get(self.name, ("", None))
        return [x for option in (*own, *SHARED) for x in option.flags.split()] if own else []


def split(arguments: Sequence[str]) -> tuple[Command, list[str]]:
    """The command, and its arguments. A model or an index among the words becomes an option."""
    words = _Words(arguments)
    division = words.take(DIVISIONS)
    program = words.require(BENCHMARKS if division else ALL_COMMANDS, () if division else DIVISIONS)
    if "" in (commands := ALL_COMMANDS[program]):
        return Command(program, "", None, program), words.rest
    names = [*commands, *(x.split()[1] for x in _SYNONYMS if x.startswith(f"{program} "))]
    subject = words.take_subject(program, names) if division else None
    flag = "--index-type" if program == "vectordb" else "--model"
    name = words.require(names, program=program)
    name = _SYNONYMS.get(f"{program} {name}", name)
    command = Command(program, name, division, " ".join(words.taken), subject)
    return command, [f"{flag}={subject}", *words.rest] if subject else words.rest


class _Words:
    """The shared options may stand before and between the words."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.taken: list[str] = []
        self._left, self._passed = list(arguments), list[str]()

    @property
    def rest(self) -> list[str]:
        return [*self._passed, *self._left]

    def _peek(self) -> str:
        while self._left and (count := _shared_option_length(self._left[0])):
            self._passed += self._left[:count]
            del self._left[:count]
        return self._left[0] if self._left else ""

    def take(self, valid: Iterable[str]) -> str | None:
        if self._peek().lower() not in valid:
            return None
        self.taken.append(self._left.pop(0).lower())
        return self.taken[-1]

    def take_subject(self, program: str, commands: Sequence[str]) -> str | None:
        word = self._peek()
        is_command = word.lower() in commands or f"{program} {word}" in UNSUPPORTED
        return None if is_command or word[:1] in ("", "-") else self.take([word.lower()])

    def require(self, valid: Iterable[str], others: Iterable[str] = (), program: str = "") -> str:
        """`others` could have stood here too. `program` is the one whose command is wanted."""
        if (
            not self.taken
            and len(word := self._peek()) > len("--ver")
            and "--version".startswith(word)
        ):
            self._left[0] = "version"
        if found := self.take(valid):
            return found
        word, so_far = self._peek(), " ".join([PROGRAM, *self.taken])
        if reason := UNSUPPORTED.get(asked := f"{program} {word}".strip()):
            raise CommandError(f"`{asked}` is not supported: {reason}.")
        if word in _HELP or (len(word) > len("--") and "--help".startswith(word)):
            print(_help(program))
            raise SystemExit(0)
        names = [*others, *valid]
        if word[:1] in ("", "-"):
            problem = "The command is incomplete"
        else:
            problem = f"'{word}' is unknown here; the nearest is '{nearest(word, names)}'"
        raise CommandError(
            f"{problem}. After `{so_far}` comes one of: {', '.join(names)}. See `{so_far} --help`."
        )


def _shared_option_length(word: str) -> int:
    """In words, with its value. 0 if the word starts no shared option."""
    flag, has_value = word.partition("=")[0], "=" in word
    for options in (SHARED, NEWER_SHARED):
        flags = {
            x: one for one in options for x in f"{one.flags} {ALIASES.get(one.name, '')}".split()
        }
        begun = [one for x, one in flags.items() if flag[:2] == "--" and x.startswith(flag)]
        if option := flags.get(flag) or (begun[0] if len(begun) == 1 else None):
            return 1 if has_value or option.default is False else 2
    return int(word[:2] in ("-r", "-c"))  # with its value attached


def _help(program: str) -> str:
    rows = [
        f"  {f'{name} {command}':26}{text}"
        for name, commands in ALL_COMMANDS.items()
        for command, (text, _) in commands.items()
        if program in ("", name)
    ]
    forms = [_FORMS] if program in ("", *BENCHMARKS) else []
    return "\n".join([*forms, "Commands:", *rows, "", "--help after a command lists its options."])
