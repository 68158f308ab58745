"""From a world's settings to the world."""

from recsim_eval.core.stream import Stream
from recsim_eval.worlds.custom import with_own_responses
from recsim_eval.worlds.draw import invent_people
from recsim_eval.worlds.population import People
from recsim_eval.worlds.spec import WorldSpec


def draw_people(spec: WorldSpec, stream: Stream) -> People:
    if spec.matrix:
        from recsim_eval.worlds.matrix import matrix_people

        people = matrix_people(spec, spec.matrix, stream)
    elif spec.twin:
        from recsim_eval.worlds.twin.people import twin_people

        people = twin_people(spec, spec.twin, stream)
    else:
        people = invent_people(spec, stream)
    if spec.response:
        return with_own_responses(people, spec.response, stream.child("response"))
    return people
