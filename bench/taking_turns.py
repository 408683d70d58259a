"""Times direct kilnn calls that take turns with PyTorch's, which shows if they share threads."""

import statistics
import timeit

import kilnn

# isort: split
import torch  # second: imported first, its OpenMP would take the place of one that kilnn bundles


def main() -> None:
    x = torch.randn(1, 64, 56, 56).contiguous(memory_format=torch.channels_last)
    weights = kilnn.pack_conv(x, torch.randn(64, 64, 3, 3), padding=1)
    y = torch.empty_like(x)

    def turn() -> None:
        kilnn.conv(x, weights, padding=1, out=y)
        torch.tanh_(y)

    median = statistics.median(timeit.repeat(turn, number=1, repeat=200))
    print(f"{median * 1e3:.2f} ms a turn, on {kilnn.info()['threads']} threads")


if __name__ == "__main__":
    main()
