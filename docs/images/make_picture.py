"""Draws the README's picture from a result folder.

recsim-eval run quickstart --out results
python docs/images/make_picture.py results
"""

import argparse
import struct
import textwrap
import zlib
from pathlib import Path

import vl_convert

import recsim_eval

WIDTHS = {"ranks": 350, "gap": 290, "agreement": 240}
HEIGHT = 320
LINE_LENGTH = 165


def picture(result: recsim_eval.Result) -> bytes:
    """The verdict above three of the report's charts."""
    panels, datasets = [], {}
    for name, width in WIDTHS.items():
        spec = result.chart(name).to_dict()
        datasets |= spec.pop("datasets")
        shared = {key: spec.pop(key) for key in ("$schema", "config", "params")}
        title = {"text": textwrap.wrap(spec["title"]["text"], 50), "fontSize": 13}
        panels.append(spec | {"title": title, "width": width, "height": HEIGHT})
    first, *sentences = result.summary["verdict"][:3]
    others = [line for sentence in sentences for line in textwrap.wrap(sentence, LINE_LENGTH)]
    worlds = result.config["replicates"]
    note = f"Means of {worlds} simulated worlds; thin horizontal lines are 95% intervals over them."
    title = {"text": first, "subtitle": [*others, note], "fontSize": 21, "offset": 26}
    whole = {
        "title": title | {"subtitleFontSize": 16, "subtitleLineHeight": 23, "subtitlePadding": 10},
        "hconcat": panels,
        "datasets": datasets,
        "resolve": {"scale": {"color": "independent", "shape": "independent"}},
        "spacing": 28,
        "padding": 24,
    }
    return squeeze(vl_convert.vegalite_to_png(shared | whole, scale=1.5))


def squeeze(png: bytes) -> bytes:
    """The same pixels, compressed harder than vl-convert does."""
    pixels, at = b"", 8
    while at < len(png):
        size, kind = struct.unpack_from(">I4s", png, at)
        pixels += png[at + 8 : at + 8 + size] if kind == b"IDAT" else b""
        at += size + 12
    chunk = b"IDAT" + zlib.compress(zlib.decompress(pixels), 9)
    header, end = png[:33], png[-12:]
    return (
        header
        + struct.pack(">I", len(chunk) - 4)
        + chunk
        + struct.pack(">I", zlib.crc32(chunk))
        + end
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw the README's picture.")
    parser.add_argument("folder", type=Path, metavar="RESULT_DIR")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("demo.png"))
    args = parser.parse_args()
    try:
        args.out.write_bytes(picture(recsim_eval.load(args.folder)))
    except recsim_eval.InputError as error:
        parser.error(str(error))
    print(f"Wrote {args.out}.")


if __name__ == "__main__":
    main()
