import zlib

from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from outlast import Client
from tests.support.provider import Refuse, Say
from tests.support.rig import until


class Scrambler(PayloadCodec):
    async def encode(self, payloads):
        packed = (zlib.compress(each.SerializeToString())[::-1] for each in payloads)
        return [Payload(metadata={"encoding": b"scrambled"}, data=data) for data in packed]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(each.data[::-1])) for each in payloads]


async def test_with_a_codec_temporal_holds_no_plain_text(rig, monkeypatch):
    monkeypatch.setenv("OUTLAST_CODEC", f"{__name__}:Scrambler")
    rig.client = await Client.connect()
    await rig.serve()
    rig.script(lambda seen: Say(then="hang") if len(rig.log) == 1 else Refuse(400, "A private complaint."))
    first = await rig.start()
    await until(lambda: rig.log)
    queued = await rig.start("A private prompt.")
    await first.abort()

    assert (await rig.client.wait(first.name)).status == "aborted"
    assert "A private complaint." in (await rig.client.wait(queued.name)).error.message
    assert not any(b"private" in event.SerializeToString() for event in await rig.history())
