"""Notes on a merge request, and their emoji."""

from ..model import Comment, Json, PullRequest, Reaction
from ..routing import Failure, Reply, Request, Routes, number
from .api import API_TOKEN, JOB_TOKEN, PROJECT, Api, failure, found, paged, parameters, required
from .shapes import time, visible

NOTE_LIMIT = 1_000_000
# GitHub's `+1` and `hooray` are not among them.
EMOJI = ("thumbsup", "thumbsdown", "eyes", "rocket", "confused", "tada", "heart", "x", "white_check_mark", "warning")

routes: Routes[Api] = Routes(PROJECT + "/merge_requests/{iid}/notes")


def _note(api: Api, request: Request) -> tuple[PullRequest, Comment]:
    merge_request, wanted = api.merge_request(request), number(request.params["id"])
    return merge_request, found(next((note for note in merge_request.comments if note.id == wanted), None))


def _own_note(api: Api, request: Request) -> tuple[PullRequest, Comment]:
    merge_request, note = _note(api, request)
    if note.system or not (note.author == request.user or request.user.role == "admin"):
        raise failure(403, "Forbidden")
    return merge_request, note


def _text(request: Request) -> str:
    body = required(parameters(request), "body")
    if not body.strip():
        raise failure(400, 'Bad request - Note {:note=>["can\'t be blank"]}')
    if len(body) > NOTE_LIMIT:
        raise failure(400, f'Bad request - Note {{:note=>["is too long (maximum is {NOTE_LIMIT} characters)"]}}')
    return body


@routes.add("GET", "", JOB_TOKEN)
def list_notes(api: Api, request: Request) -> Reply:
    merge_request = api.merge_request(request)
    by_update = request.query.get("order_by") == "updated_at"
    notes = sorted(merge_request.comments, key=lambda note: (note.updated if by_update else note.created, note.id))
    ordered = notes if request.query.get("sort") == "asc" else notes[::-1]
    return paged(ordered, lambda note: api.shapes.note(merge_request, note) if visible(note) else None, request)


@routes.add("GET", "/{id}", JOB_TOKEN)
def get_note(api: Api, request: Request) -> Reply:
    return Reply(200, api.shapes.note(*_note(api, request)))


@routes.add("POST", "", API_TOKEN)
def create_note(api: Api, request: Request) -> Reply:
    merge_request = api.merge_request(request)
    text = api.project.interpret(merge_request, request.user, _text(request))
    if not text:
        return Reply(202, {"commands_changes": {}, "summary": []})
    return Reply(201, api.shapes.note(merge_request, api.project.comment(merge_request, request.user, text)))


@routes.add("PUT", "/{id}", API_TOKEN)
def update_note(api: Api, request: Request) -> Reply:
    merge_request, note = _own_note(api, request)
    text = api.project.interpret(merge_request, request.user, _text(request))
    if not text:
        merge_request.comments.remove(note)
        return Reply(202, {"commands_changes": {}, "summary": []})
    api.project.edit(note, request.user, text)
    return Reply(200, api.shapes.note(merge_request, note))


@routes.add("DELETE", "/{id}", API_TOKEN)
def delete_note(api: Api, request: Request) -> Reply:
    merge_request, note = _own_note(api, request)
    merge_request.comments.remove(note)
    return Reply(204)


def _award(api: Api, note: Comment, award: Reaction) -> Json:
    target = {"awardable_type": "Note", "awardable_id": note.id}
    return {
        "id": award.id,
        "name": award.name,
        "user": api.shapes.user(award.user),
        "created_at": time(award.at),
    } | target


@routes.add("GET", "/{id}/award_emoji", API_TOKEN)
def list_award_emoji(api: Api, request: Request) -> Reply:
    note = _note(api, request)[1]
    return paged(note.reactions, lambda award: _award(api, note, award), request)


@routes.add("POST", "/{id}/award_emoji", API_TOKEN)
def create_award_emoji(api: Api, request: Request) -> Reply:
    note, name = _note(api, request)[1], required(parameters(request), "name")
    # GitLab reports an award that it cannot save as a 404.
    if name not in EMOJI:
        raise Failure(404, {"message": "404 Award Emoji Name is not a valid emoji name Not Found"})
    award, new = api.project.react(note, request.user, name)
    if not new:
        raise Failure(404, {"message": "404 Award Emoji Name has already been taken Not Found"})
    return Reply(201, _award(api, note, award))
