class CorruptionError(Exception):
    """Stored data is damaged, or its files do not belong together.

    Each of `path`, `key`, `position` and the byte `offset` is None where it is unknown.
    """

    __module__ = "recio"

    def __init__(
        self,
        message: str,
        path: str | None = None,
        key: int | str | None = None,
        position: int | None = None,
        offset: int | None = None,
    ) -> None:
        super().__init__(message)
        self.path = path
        self.key = key
        self.position = position
        self.offset = offset
