"""Random branches, forks, removals and collections, checked against plain lists."""

import itertools
import random

import pytest

from perdure.core.blobs import keep
from perdure.core.messages import Message, Text
from perdure.store import branches as strands
from perdure.store.copy import copy_sessions
from support.stored_log import StoredLog, texts


class Model:
    def __init__(self, store, seed):
        self.store, self.random, self.numbers = store, random.Random(seed), itertools.count()
        self.logs, self.live, self.dead, self.blobs = {}, {}, {}, {}

    async def append(self, id=None):
        id = id or self.any_session()
        said, blobs = [f"<{next(self.numbers)}>" for _ in range(self.random.randint(1, 3))], {}
        messages = [Message(content=(Text(text=text, blob=keep(text.encode(), blobs)),)) for text in said]
        await self.logs[id].say(*messages, blobs=blobs)
        self.live[id] = self.live[id] + said
        self.blobs |= blobs

    async def start(self, head=None, inherited=()):
        id = f"s{next(self.numbers)}"
        self.logs[id], self.live[id] = StoredLog(self.store, id, head), list(inherited)
        await self.append(id)

    async def fork(self):
        await self.start(*await self.any_point(self.any_session()))

    async def rewind(self):
        id = self.any_session()
        self.dead[self.logs[id].head] = id, self.live[id]
        self.logs[id].head, self.live[id] = await self.any_point(id)
        await self.append(id)

    async def remove(self):
        id = self.any_session()
        await self.store.remove(id)
        del self.logs[id], self.live[id]
        self.dead.clear()

    async def collect(self):
        await self.store.collect_garbage(older_than=0)
        self.dead.clear()

    def any_session(self):
        return self.random.choice(list(self.logs))

    async def any_point(self, id):
        seq = self.random.randrange(len(self.live[id]))
        return await self.store.seek(self.logs[id].head, seq), self.live[id][: seq + 1]

    async def check(self, store):
        assert {each.header.id: each.head for each in await store.sessions()} == {
            id: log.head for id, log in self.logs.items()
        }
        branches = [(log.head, self.live[id]) for id, log in self.logs.items()]
        branches += [(head, said) for head, (_, said) in self.dead.items()]
        branches += [await self.any_point(self.any_session())]
        for head, said in branches:
            start, stop = (
                self.random.choice([0, self.random.randint(0, len(said))]),
                self.random.randint(0, 40),
            )
            assert await texts(store, head, start=start, stop=stop) == said[start:stop]
            other, other_said = self.random.choice(branches)
            assert await store.shared_length(head, other) == len(set(said) & set(other_said))

    async def check_search_and_blobs(self, store):
        shown = {text for said in self.live.values() for text in said}
        hits = await store.search("<", limit=1000)
        assert [hit.snippet for hit in hits] == sorted(shown, key=lambda text: -int(text[1:-1]))
        assert all(self.live[hit.session][hit.seq] == hit.snippet for hit in hits)
        for digest, data in self.blobs.items():
            assert data.decode() not in shown or await store.get_blob(digest) == data


@pytest.mark.parametrize("seed", range(3))
async def test_any_mix_of_branches_forks_and_deletions_matches_the_model(
    store, seed, opened, tmp_path, monkeypatch
):
    monkeypatch.setattr(strands, "PAGE_SEGMENTS", 3)
    model = Model(store, seed)
    moves = [model.append, model.fork, model.rewind, model.remove, model.collect, model.start]
    for step in range(60):
        for move in model.random.choices(moves, [8, 3, 3, 2, 1, 0.5]) if model.logs else []:
            await move()
        if not model.logs:
            await model.start()
        await model.check(store)
        if step % 20 == 0:
            await model.check_search_and_blobs(store)
    await model.collect()
    await model.check_search_and_blobs(store)

    copy = await opened(str(tmp_path / "copy.db"))
    await copy_sessions(store, copy)
    await model.check(copy)
    await model.check_search_and_blobs(copy)

    for each in (store, copy):
        for id in model.logs:
            await each.remove(id)
        await each.collect_garbage(older_than=0)
        for table in ("sessions", "runs", "strands", "segments", "citations", "blobs", "blob_ages", "texts"):
            assert await each.backend.log.read(lambda sql, t=table: sql.rows(f"SELECT * FROM {t}")) == []
