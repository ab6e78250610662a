"""Who is who: the token's own identity, members, and through GraphQL who last edited a note."""

from pathlib import Path
from typing import Any

from .. import graph as graphql
from ..model import FULL_NAME, Comment, Json, User
from ..routing import Reply, Request, Routes, number
from .api import API_TOKEN, PROJECT, Api, found
from .shapes import ACCESS_LEVELS, time, visible

SCHEMA = Path(__file__).with_name("schema.graphql")

routes: Routes[Api] = Routes()
graph: Routes[Api] = Routes()


@routes.add("GET", "/user", API_TOKEN)
def get_user(api: Api, request: Request) -> Reply:
    return Reply(200, api.shapes.user(request.user) | {"bot": request.user.bot})


@routes.add("GET", PROJECT + "/members/all/{user}", API_TOKEN)
def get_member(api: Api, request: Request) -> Reply:
    members = {user.id: user for user in api.project.users.values() if user.role != "none"}
    user = found(members.get(number(request.params["user"])))
    return Reply(200, api.shapes.user(user) | {"access_level": ACCESS_LEVELS[user.role], "expires_at": None})


def _user(user: User) -> Json:
    return {"id": f"gid://gitlab/User/{user.id}", "username": user.login, "name": user.login.title(), "bot": user.bot}


def _note(note: Comment) -> Json:
    return {
        "id": f"gid://gitlab/Note/{note.id}",
        "body": note.body,
        "system": note.system,
        "author": _user(note.author),
        "createdAt": time(note.created),
        "updatedAt": time(note.updated),
        # Set for a note that nobody edited too.
        "lastEditedAt": time(note.updated),
        "lastEditedBy": note.editor and _user(note.editor),
    }


@graph.add("POST", "/api/graphql", API_TOKEN)
def query(api: Api, request: Request) -> Reply:
    """What does not exist is null, with no error."""

    def merge_request(_info: object, iid: str) -> Json | None:
        if (wanted := api.project.requests.get(number(iid))) is None:
            return None

        def notes(info: object, filter: str = "ALL_NOTES", **bounds: Any) -> Json:
            unwanted = {"ONLY_COMMENTS": True, "ONLY_ACTIVITY": False}.get(filter)
            listed = [_note(note) for note in wanted.comments if visible(note) and note.system != unwanted]
            return graphql.connection(lambda: listed, bounds_required=False)(info, **bounds)

        return {"iid": iid, "diffHeadSha": wanted.head, "notes": notes}

    def project(_info: object, fullPath: str) -> Json | None:
        return {"mergeRequest": merge_request} if fullPath == FULL_NAME else None

    def note(_info: object, id: str) -> Json | None:
        every = (_note(each) for wanted in api.project.requests.values() for each in wanted.comments if visible(each))
        return next((each for each in every if each["id"] == id), None)

    return graphql.run(SCHEMA, {"currentUser": _user(request.user), "project": project, "note": note}, request)
