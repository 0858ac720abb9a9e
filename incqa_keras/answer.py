"""What a reader returns."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Answer:
    """A span of the caller's text.

    Attributes:
        text, start, end: `context[start:end] == text`, in code points. They are `""`, 0
            and 0 when the score is under `min_score` or there is no text.
        score: The estimated chance that the best span is right, from 0 to 1.
        characters_read: How much of the text went through the network.
        stop_reason: `confident`, `end_of_text`, `rest_irrelevant` (some text was skipped), or
            `reading` for a stream that is open.
        error: Why this row of a batch failed; otherwise empty.
    """

    text: str = ""
    start: int = 0
    end: int = 0
    score: float = 0.0
    characters_read: int = 0
    stop_reason: str = "end_of_text"
    error: str = ""

    def or_raise(self) -> "Answer":
        """This answer, unless it has an `error`, which is then raised as a `ValueError`."""
        if self.error:
            raise ValueError(self.error)
        return self
