"""Every error that we raise on purpose. A message names the cause and, where there is one, the fix.

CompactionError
├── InputError      a file, frame or message list that we cannot read
├── SettingsError   settings that leave no usable judge
├── JudgeError      a judge that gave no answer
└── LedgerError     a ledger that cannot be read or written
"""


class CompactionError(Exception):
    pass


class InputError(CompactionError):
    pass


class SettingsError(CompactionError):
    pass


class JudgeError(CompactionError):
    pass


class LedgerError(CompactionError):
    pass
