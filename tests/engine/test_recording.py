"""`no_grad` holds inside its block, and nowhere else."""

import asyncio
from contextlib import ExitStack, contextmanager

import pytest

import minigrad as mg


def is_recorded():
    return (mg.scalar(1.0) * 2).requires_grad


@contextmanager
def evaluating():
    with mg.no_grad():
        yield


class Evaluating:
    def __enter__(self):
        self.stack = ExitStack()
        self.stack.enter_context(evaluating())

    def __exit__(self, *error):
        self.stack.close()


BLOCKS = [mg.no_grad, evaluating, Evaluating]


def answers(block):
    with block():
        yield is_recorded()
        yield is_recorded()
    yield is_recorded()


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_holds_for_its_own_body(block):
    with block():
        assert not is_recorded()
    assert is_recorded()


@pytest.mark.parametrize("block", BLOCKS)
def test_a_generators_block_does_not_reach_its_caller(block):
    seen = [(inside, is_recorded()) for inside in answers(block)]
    assert seen == [(False, True), (False, True), (True, True)]


@pytest.mark.parametrize("block", BLOCKS)
def test_blocks_may_end_in_any_order(block):
    first, second = answers(block), answers(block)
    next(first)
    with block():
        next(second)
        first.close()
        assert not is_recorded()
    assert (is_recorded(), next(second)) == (True, False)
    second.close()
    assert is_recorded()


def test_one_block_may_be_shared_and_nested():
    block = mg.no_grad()
    with block:
        next(suspended := answers(lambda: block))
        with block:
            pass
        assert not is_recorded()
    assert (is_recorded(), next(suspended)) == (True, False)


def test_a_block_reaches_neither_an_async_generators_caller_nor_a_later_task():
    async def stream():
        with mg.no_grad():
            await asyncio.sleep(0)
            yield is_recorded()

    async def later():
        return is_recorded()

    async def main():
        with mg.no_grad():
            task = asyncio.create_task(later())
        return [(inside, is_recorded()) async for inside in stream()], await task

    assert asyncio.run(main()) == ([(False, True)], True)


def test_a_context_manager_may_enter_through_helpers():
    class Quiet:
        def start(self):
            self.block = mg.no_grad()
            self.block.__enter__()

        def __enter__(self):
            self.start()

        def __exit__(self, *error):
            self.block.__exit__(*error)

    def paused(block):
        with block():
            yield

    @contextmanager
    def delegating():
        yield from paused(mg.no_grad)

    w, suspended = mg.scalar(1.0), paused(Quiet)
    next(suspended)
    assert (w * 2).requires_grad
    with delegating():
        assert not (w * 2).requires_grad
