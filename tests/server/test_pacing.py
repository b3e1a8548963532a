import asyncio

from askwise.server.scheduling import Pacer


def test_requests_that_queue_behind_a_step_on_the_thread_share_the_next_step():
    batches = []

    def step(bodies):
        batches.append(bodies)
        return [body.upper() for body in bodies]

    bodies = [f"case {number}".encode() for number in range(12)]
    pacer = Pacer(step, may_batch=True)

    async def send_all():
        return await asyncio.gather(*map(pacer, bodies))

    assert asyncio.run(send_all()) == [body.upper() for body in bodies]
    assert batches == [bodies[:1], bodies[1:]]
