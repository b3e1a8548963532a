"""The catalog of an image model."""

from askwise.catalog.entry import Entry
from askwise.catalog.items import Catalog
from askwise.schema.images import OVERVIEW, ImageSchema


def patch_catalog(schema: ImageSchema) -> Catalog:
    """Each patch is an item of cost 1. The overview, if there is one, is free."""
    patches, width = len(schema.grid), len(schema.names)
    entries = [Entry(schema.names[n], 1.0, (n,), question=schema.question(n)) for n in range(patches)]
    if schema.overview:
        tiles = tuple(range(patches, width))
        entries.insert(0, Entry(OVERVIEW, 0.0, tiles, question="The whole image at low resolution"))
    return Catalog(entries, width)
