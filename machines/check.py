"""What the person wants to be true before a chain counts as done. machines/rounds.py keeps it."""

from machines.vocabulary import Round, Text, Value


class Run(Value):
    """One run of the person's command, and a look at the directory. With no command, only the look."""

    exit_code: int | None = None  # None if it was killed
    timed_out: bool = False
    took_s: float = 0
    sandbox: str = ""  # the mode that it ran under, in the host's word
    output: Text = ""  # its end
    failure: int = 0  # a digest of the output, without durations and times
    # Digests of the changed files. There are two, since a command may write some itself. None if it is not known.
    tree_before: int | None = None
    tree_after: int | None = None
    test_files: tuple[Text, ...] = ()  # changed since the check was set
    more_test_files: int = 0

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


class Check(Value):
    command: Text = ""
    keep_going: bool = False  # until no to-do is open
    since: int = 0
    untracked_tests: tuple[Text, ...] = ()  # as of then
    last: Run | None = None
    refusal: Text = ""  # why the host would not run it, the last time
    open_todos: int = 0  # at the last run
    current: bool = False  # the run or the refusal is of the work as it stands
    unheard: Round | None = None  # until the model has read it
    rounds: int = 0
    # Since a person last stepped in:
    unattended: int = 0  # rounds
    unchanged: int = 0  # the latest of them that changed nothing

    @property
    def is_set(self) -> bool:
        return bool(self.command or self.keep_going)

    @property
    def fails(self) -> bool:
        return bool(self.command) and self.last is not None and not self.last.passed

    @property
    def verified(self) -> bool:
        return bool(self.command) and self.current and self.last is not None and self.last.passed and not self.refusal
