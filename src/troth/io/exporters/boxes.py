"""Write boxes as a COCO file or as a directory of YOLO labels."""

import json
from collections.abc import Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.io.exporters.annotations import (
    AnnotatedDocument,
    AnnotationSet,
    Region,
    build_relative_paths,
    write_text_file,
)
from troth.io.readers.documents import IMAGE_SUFFIXES, MERGED_EXPORT_HEADER

_PIXEL_DECIMALS = 3
_MAX_CLASS_INDEX = 9999  # a larger number is a name, and not a YOLO class index


def write_coco(annotations: AnnotationSet, path: Path) -> None:
    """Write the boxes in pixels. The input's ids of images and categories are kept if they are unique."""
    labels = annotations.list_labels()
    category_ids = dict(
        zip(labels, _complete_ids([annotations.category_ids.get(name) for name in labels]), strict=True)
    )
    image_ids = _complete_ids([document.image_id for document in annotations.documents])
    images = []
    boxes: list[dict[str, Any]] = []
    for document, image_id in zip(annotations.documents, image_ids, strict=True):
        image = {"id": image_id, "file_name": document.file_name or document.object}
        if document.width and document.height:
            image |= {"width": round(document.width), "height": round(document.height)}
        images.append(image)
        for region in document.regions:
            x1, y1, x2, y2 = _convert_to_pixels(document, region)
            bbox = [round(number, _PIXEL_DECIMALS) for number in (x1, y1, x2 - x1, y2 - y1)]
            box = {"id": len(boxes) + 1, "image_id": image_id, "category_id": category_ids[region.label]}
            score = {} if region.probability is None else {"score": region.probability}
            area = round(bbox[2] * bbox[3], _PIXEL_DECIMALS)
            boxes.append({**box, "bbox": bbox, "area": area, "iscrowd": 0, "segmentation": [], **score})
    dataset = {
        "info": {"description": "Boxes merged by troth"},
        "licenses": [],
        "images": images,
        "annotations": boxes,
        "categories": [{"id": category_id, "name": label} for label, category_id in category_ids.items()],
    }
    write_text_file(path, json.dumps(dataset))


def _complete_ids(ids: Sequence[int | None]) -> list[int]:
    """Replace each None by a new id. If an id is repeated, number all elements from 1 instead."""
    known_ids = [id for id in ids if id is not None]
    if len(set(known_ids)) < len(known_ids):
        return list(range(1, len(ids) + 1))
    new_ids = count(max(known_ids, default=0) + 1)
    return [next(new_ids) if id is None else id for id in ids]


def _convert_to_pixels(document: AnnotatedDocument, region: Region) -> Sequence[float]:
    if document.relative_extent is None:
        return region.coordinates
    sizes = document.get_size("coco") * 2
    return [
        number * size / document.relative_extent
        for number, size in zip(region.coordinates, sizes, strict=True)
    ]


def write_yolo(annotations: AnnotationSet, directory: Path) -> None:
    """Write `labels/IMAGE.txt` for each image, and the class names as `classes.txt` and `data.yaml`."""
    import yaml

    labels = annotations.list_labels()
    # Without a list of classes, labels such as 0 and 2 are already class indices.
    is_index = [label.isascii() and label.isdigit() and label == str(int(label[:9])) for label in labels]
    if (
        labels
        and not annotations.category_ids
        and all(is_index)
        and max(map(int, labels)) <= _MAX_CLASS_INDEX
    ):
        labels = list(map(str, range(max(map(int, labels)) + 1)))
    class_indices = {label: index for index, label in enumerate(labels)}
    names = (
        _remove_image_suffix(document.file_name or document.object) for document in annotations.documents
    )
    for document, name in zip(annotations.documents, build_relative_paths(names), strict=True):
        lines = [
            f"{class_indices[region.label]} {_format_yolo_box(document, region)}\n"
            for region in document.regions
        ]
        write_text_file(directory / "labels" / f"{name}.txt", "".join(lines))
    write_text_file(directory / "classes.txt", "".join(" ".join(label.split()) + "\n" for label in labels))
    configuration = {"train": "images", "val": "images", "names": dict(enumerate(labels))}
    yaml_text = yaml.safe_dump(configuration, allow_unicode=True, sort_keys=False)
    write_text_file(directory / "data.yaml", MERGED_EXPORT_HEADER + yaml_text)


def _remove_image_suffix(name: str) -> str:
    name = name.partition("?")[0] if "://" in name else name
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in IMAGE_SUFFIXES else name


def _format_yolo_box(document: AnnotatedDocument, region: Region) -> str:
    """Return the centre and size of the box's part inside the image, as shares of the image's size."""
    extent = document.relative_extent
    sizes = ((extent, extent) if extent else document.get_size("yolo")) * 2
    x1, y1, x2, y2 = (
        min(max(number / size, 0), 1) for number, size in zip(region.coordinates, sizes, strict=True)
    )
    if x1 == x2 or y1 == y2:
        raise InputError(
            f"A box of {quote_value(document.object)} lies outside the image. Check the image's size."
        )
    return " ".join(f"{share:.6f}" for share in ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1))
