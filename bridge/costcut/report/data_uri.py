"""Embedding of images in HTML."""

import base64


def encode_data_uri(image: bytes, image_format: str) -> str:
    """Return `image` as a base64 data URI."""
    subtype = "svg+xml" if image_format == "svg" else image_format
    return f"data:image/{subtype};base64,{base64.b64encode(image).decode()}"
