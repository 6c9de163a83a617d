"""The groups that a table's rows fall into, as far as empty gaps show them."""

from dataclasses import dataclass

from mahalo.display import percent
from mahalo.persistence import saved_as


@saved_as(
    "populations",
    shares="tuple[float]",
    far_groups="tuple[float, far]",
    far_p_values="tuple[float, far]",
)
@dataclass(frozen=True)
class Populations:
    """The `shares` of the populations, which the model describes, and those of the `far_groups`.

    `far_p_values` holds, for each far group, a p-value that nine in ten of its rows are under.
    """

    shares: tuple[float, ...] = ()
    far_groups: tuple[float, ...] = ()
    far_p_values: tuple[float, ...] = ()

    def flagged_groups(self, threshold: float) -> list[float]:
        pairs = zip(self.far_groups, self.far_p_values, strict=True)
        return [share for share, p_value in pairs if p_value <= threshold]

    def sentences(self, threshold: float) -> list[str]:
        said = []
        if groups := self.flagged_groups(threshold):
            subject, lie, are = (
                ("Groups", "lie", "are") if groups[1:] else ("A group", "lies", "is")
            )
            said.append(
                f"{subject} of {_shares(groups)} of the rows {lie} far from the rest, and {are} "
                "flagged whole."
            )
        if len(self.shares) > 1:
            said.append(
                f"The rows form {len(self.shares)} separate populations "
                f"({_shares(list(self.shares))}), and each row is judged against its own."
            )
        return said


def _shares(shares: list[float]) -> str:
    *most, last = map(percent, sorted(shares, reverse=True))
    return f"{', '.join(most)} and {last}" if most else last
