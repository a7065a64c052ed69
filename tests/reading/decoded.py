"""Messages through the decoder, for tests that give it a few."""

import json

from fim_core import InputError
from fim_core.io.messages.decoder import Decoder
from fim_core.io.options import MessageOptions


def decoded(values, **options):
    """Returns their batch, with 7 as the default time, or raises the first rejection."""
    raws = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in values]
    batch = Decoder(MessageOptions.of(options)).decode(raws, 7)
    for miss in batch.misses:
        if miss.is_rejected:
            raise InputError(miss.reason)
    return batch
