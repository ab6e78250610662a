"""Commit statuses."""

from ..model import Status
from ..routing import Page, Reply, Request, Routes
from .api import REPOSITORY, Api, body, failure, found, invalid, paged, text

STATES = ("pending", "success", "failure", "error")
LIMITS = {"description": 140, "context": 255}
PER_CONTEXT = 1000

routes: Routes[Api] = Routes(REPOSITORY)


@routes.add("POST", "/statuses/{sha}", "statuses:write")
def create_status(api: Api, request: Request) -> Reply:
    sha, asked = request.params["sha"], body(request)
    if api.project.git.resolve(sha) != sha:
        raise failure(422, f"No commit found for SHA: {sha}")
    if text(asked, "state") not in STATES:
        raise invalid("Status", "state", "state is not included in the list")
    for name, limit in LIMITS.items():
        if len(asked.get(name) or "") > limit:
            raise invalid("Status", name, f"{name} is too long (maximum is {limit} characters)")
    description, url = asked.get("description"), asked.get("target_url")
    if any(ord(character) > 0xFFFF for character in description or ""):
        raise invalid("Status", "description", "description doesn't accept 4-byte Unicode")
    if url and not url.startswith(("http://", "https://")):
        raise invalid("Status", "target_url", "target_url must use http(s) scheme")
    context = asked.get("context") or "default"
    if sum((each.sha, each.name.lower()) == (sha, context.lower()) for each in api.project.statuses) >= PER_CONTEXT:
        raise invalid("Status", "context", "This SHA and context has reached the maximum number of statuses.")
    status = Status(api.project.next_id(), sha, context, asked["state"], description, url, request.user)
    api.project.statuses.append(status)
    return Reply(201, api.shapes.status(status))


@routes.add("GET", "/commits/{ref}/statuses", "statuses:read")
def list_statuses(api: Api, request: Request) -> Reply:
    sha = found(api.project.git.resolve(request.params["ref"]))
    return paged([each for each in reversed(api.project.statuses) if each.sha == sha], api.shapes.status, request)


@routes.add("GET", "/commits/{ref}/status", "statuses:read")
def get_combined_status(api: Api, request: Request) -> Reply:
    sha = found(api.project.git.resolve(request.params["ref"]))
    latest = api.project.latest_statuses(sha)
    states = {status.state for status in latest}
    page = Page.of(latest, request, 30)
    combined = {
        "state": "failure" if states & {"failure", "error"} else "success" if states == {"success"} else "pending",
        "sha": sha,
        "total_count": len(latest),
        # This reply does not say who set a status.
        "statuses": [{k: v for k, v in api.shapes.status(each).items() if k != "creator"} for each in page.items],
        "repository": api.shapes.repository(),
        "commit_url": f"{api.shapes.url}/commits/{sha}",
        "url": f"{api.shapes.url}/commits/{sha}/status",
    }
    return Reply(200, combined, page.links(request))
