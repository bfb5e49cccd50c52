"""Encodes two minutes of video with ffmpeg, and renegotiates its rate beside a constant one.

python -m benchmarks.learners_video [--chart FILE]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import get_args

from benchmarks.markdown import print_markdown
from headend.policies.learning.settings import LearnerSettings, Rule
from headend.simulator.studies.video.charts import draw_result
from headend.simulator.studies.video.ffprobe import COMMAND, read_packets
from headend.simulator.studies.video.problem import Problem
from headend.simulator.studies.video.scoring import best_constant
from headend.simulator.studies.video.sources import Video
from headend.simulator.studies.video.study import solve

SCENES = (
    "testsrc2=s=320x180",
    "smptebars=s=320x180",
    "mandelbrot=s=320x180",
    "life=s=160x90:seed=1:mold=10,scale=320:180",
)


def encode(folder):
    """Half a minute of each scene, in H.264 at a constant quality."""
    inputs = [word for scene in SCENES for word in ("-f", "lavfi", "-t", "30", "-i", scene)]
    coding = f"-filter_complex concat=n={len(SCENES)},format=yuv420p -c:v libx264 -crf 28"
    video, packets = folder / "video.mp4", folder / "packets.csv"
    quick = ["-preset", "veryfast", "-threads", "1"]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *coding.split(), *quick, video], check=True)
    probe = subprocess.run([*COMMAND.split()[:-1], video], check=True, capture_output=True)
    packets.write_bytes(probe.stdout)
    return read_packets(packets)[:2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path, metavar="FILE")
    chart = parser.parse_args().chart
    with tempfile.TemporaryDirectory() as folder:
        packets = encode(Path(folder))
    problem = Problem(rates=8, buffer=100)
    video, flat = (Video.of(*packets, problem.buffer, 1.0, levels) for levels in (8, 1))
    constant, best = best_constant(problem, video), solve(problem, video, "exact")
    scores = {
        "best constant rate": constant,
        "exact": best.score,
        **{rule: solve(problem, video, LearnerSettings(rule)).score for rule in get_args(Rule)},
        "exact, `--rates 1`": solve(problem._replace(rates=1), video, "exact").score,
        "exact, `--levels 1`": solve(problem, flat, "exact").score,
    }
    rows = [
        (
            *(name, f"{score.average_cost:.4f}"),
            f"{score.reserved_share * video.line_rate / 1000:.0f} kbps",
            *(f"{score.bandwidth_efficiency:.1%}", f"{score.loss_share:.2%}"),
            f"{score.renegotiations_per_slot / video.slot * 60:.1f}",
        )
        for name, score in scores.items()
    ]
    headings = "policy", "cost", "mean reserved", "efficiency", "lost", "renegotiations a minute"
    print_markdown(f"A video of {video.mean * video.line_rate / 1000:.0f} kbps", headings, rows)
    if chart:
        draw_result(best, video, constant, chart)


if __name__ == "__main__":
    main()
