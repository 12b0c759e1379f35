"""The kinds of remark on a quoted row that other code acts on. Each is still the text that a reader sees."""


class NeverSeen(str):
    """The row has a level that the fit never saw."""


class Unpriced(str):
    """Why the row has no price."""
