"""What `auto` chose and why, in plain sentences."""

from collections.abc import Mapping, Sequence

from longcast.selection.candidates import Candidate


def reasons(offered: Sequence[Candidate], shares: Mapping[int, float], errors: Sequence[float], windows: int) -> str:
    """`shares` is by place in `offered`. `errors` has one for each candidate, and then the blend's."""
    chosen = " + ".join(f"{share:.0%} {offered[index].label}" for index, share in shares.items())
    sentences = [f"Chose {chosen}."]
    if len(offered) == 1:
        sentences.append("The table is too small for training on it to pay.")
    elif errors[-1] > 0:
        ranked = sorted(zip(errors, offered, strict=False), key=lambda pair: pair[0])
        each = ", ".join(f"{candidate.label} {error / errors[-1]:.2f}" for error, candidate in ranked)
        sentences.append(f"On {windows:,} held-out forecasts, each model's error over that of this choice was: {each}.")
    elif not any(errors):
        sentences.append("No held-out error tells the models apart, so they keep their usual shares.")
    return " ".join(sentences)
