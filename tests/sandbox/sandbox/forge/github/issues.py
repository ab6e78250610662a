"""The issue side of a pull request: comments, reactions and labels."""

from ..model import Comment, PullRequest
from ..routing import Reply, Request, Routes, number
from .api import REPOSITORY, Api, body, failure, found, invalid, paged, text

COMMENT_LIMIT = 65_536
LABEL_LIMIT = 50
REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes")
READ, WRITE = "pull-requests:read", "pull-requests:write"

routes: Routes[Api] = Routes(REPOSITORY)


def _comment(api: Api, request: Request) -> tuple[PullRequest, Comment]:
    wanted = number(request.params["id"])
    pulls = api.project.requests.values()
    return found(next(((pull, each) for pull in pulls for each in pull.comments if each.id == wanted), None))


@routes.add("GET", "/issues/comments/{id}", READ)
def get_comment(api: Api, request: Request) -> Reply:
    return Reply(200, api.shapes.comment(*_comment(api, request)))


@routes.add("GET", "/issues/{number}/comments", READ)
def list_comments(api: Api, request: Request) -> Reply:
    pull = api.pull(request)
    return paged(pull.comments, lambda comment: api.shapes.comment(pull, comment), request)


@routes.add("POST", "/issues/{number}/comments", WRITE)
def create_comment(api: Api, request: Request) -> Reply:
    pull, words = api.pull(request), text(body(request), "body")
    if not words.strip():
        raise invalid("IssueComment", "data", "Body cannot be blank", "unprocessable")
    if len(words) > COMMENT_LIMIT:
        message = f"Body is too long (maximum is {COMMENT_LIMIT} characters)"
        raise invalid("IssueComment", "data", message, "unprocessable")
    return Reply(201, api.shapes.comment(pull, api.project.comment(pull, request.user, words)))


@routes.add("PATCH", "/issues/comments/{id}", WRITE)
def update_comment(api: Api, request: Request) -> Reply:
    (pull, comment), words = _comment(api, request), text(body(request), "body")
    if not words.strip():
        raise invalid("IssueComment", "body", "body cannot be blank")
    if len(words) > COMMENT_LIMIT:
        raise invalid("IssueComment", "body", f"body is too long (maximum is {COMMENT_LIMIT} characters)")
    api.project.edit(comment, request.user, words)
    return Reply(200, api.shapes.comment(pull, comment))


@routes.add("DELETE", "/issues/comments/{id}", WRITE)
def delete_comment(api: Api, request: Request) -> Reply:
    pull, comment = _comment(api, request)
    pull.comments.remove(comment)
    return Reply(204)


@routes.add("GET", "/issues/comments/{id}/reactions", READ)
def list_reactions(api: Api, request: Request) -> Reply:
    return paged(_comment(api, request)[1].reactions, api.shapes.reaction, request)


@routes.add("POST", "/issues/comments/{id}/reactions", WRITE)
def create_reaction(api: Api, request: Request) -> Reply:
    (_, comment), name = _comment(api, request), text(body(request), "content")
    if name not in REACTIONS:
        raise failure(422, f"Invalid request.\n\n{name} is not a member of {list(REACTIONS)}.")
    reaction, new = api.project.react(comment, request.user, name)
    return Reply(201 if new else 200, api.shapes.reaction(reaction))


@routes.add("GET", "/issues", READ)
def list_issues(api: Api, request: Request) -> Reply:
    labels = {name.lower() for name in request.query.get("labels", "").split(",") if name}
    state = request.query.get("state", "open")
    pulls = [
        pull
        for pull in reversed(api.project.requests.values())
        if labels <= {name.lower() for name in pull.labels}
        and state in ("all", "open" if pull.state == "open" else "closed")
    ]
    return paged(pulls, api.shapes.issue, request)


@routes.add("GET", "/issues/{number}", READ)
def get_issue(api: Api, request: Request) -> Reply:
    return Reply(200, api.shapes.issue(api.pull(request)))


def _known_label(api: Api, name: str) -> str | None:
    return next((known for known in api.labels if known.lower() == name.lower()), None)


def _define_label(api: Api, name: str, colour: str = "ededed") -> str:
    if len(name) > LABEL_LIMIT:
        raise invalid("Label", "name", f"name is too long (maximum is {LABEL_LIMIT} characters)")
    api.labels[name] = colour
    return name


@routes.add("POST", "/labels", WRITE)
def create_label(api: Api, request: Request) -> Reply:
    asked = body(request)
    name = text(asked, "name")
    if _known_label(api, name):
        raise invalid("Label", "name", "name already exists", "already_exists")
    _define_label(api, name, asked.get("color", "ededed"))
    return Reply(201, api.shapes.label(name, api.labels[name]))


@routes.add("GET", "/issues/{number}/labels", READ)
def list_labels(api: Api, request: Request) -> Reply:
    return paged(api.pull(request).labels, api.shapes.label, request)


@routes.add("POST", "/issues/{number}/labels", WRITE)
def add_labels(api: Api, request: Request) -> Reply:
    pull = api.pull(request)
    names = [_known_label(api, name) or _define_label(api, name) for name in body(request).get("labels", [])]
    pull.labels = list(dict.fromkeys([*pull.labels, *names]))
    return Reply(200, [api.shapes.label(name) for name in pull.labels])


@routes.add("DELETE", "/issues/{number}/labels/{name}", WRITE)
def remove_label(api: Api, request: Request) -> Reply:
    pull, name = api.pull(request), _known_label(api, request.params["name"])
    if name is None or name not in pull.labels:
        raise failure(404, "Label does not exist")
    pull.labels.remove(name)
    return Reply(200, [api.shapes.label(name) for name in pull.labels])
