"""Ray Data: read records and images, and write shards. Ray is imported on use."""

from recio.ray._functions import read_images, read_records, write_records

__all__ = ["read_images", "read_records", "write_records"]
