"""Pull requests, their files and their reviews."""

from ..routing import Reply, Request, Routes
from .api import REPOSITORY, Api, failure, paged

FILE_LIMIT = 3000
READ = "pull-requests:read"

routes: Routes[Api] = Routes(REPOSITORY)


@routes.add("GET", "/pulls", READ)
def list_pulls(api: Api, request: Request) -> Reply:
    state, base = request.query.get("state", "open"), request.query.get("base")
    pulls = [
        pull
        for pull in api.project.requests.values()
        if state in ("all", "open" if pull.state == "open" else "closed") and base in (None, pull.base_branch)
    ]
    order = request.query.get("sort", "created")
    pulls.sort(key=lambda pull: pull.updated if order == "updated" else pull.created)
    if request.query.get("direction", "desc" if order == "created" else "asc") == "desc":
        pulls.reverse()
    return paged(pulls, api.shapes.listed_pull, request)


@routes.add("GET", "/pulls/{number}", READ)
def get_pull(api: Api, request: Request) -> Reply:
    pull = api.pull(request)
    reply = Reply(200, api.shapes.pull(pull))
    # Asking is what starts the computation.
    pull.mergeability_known = True
    return reply


@routes.add("GET", "/pulls/{number}/files", READ)
def list_files(api: Api, request: Request) -> Reply:
    pull = api.pull(request)
    return paged(api.project.changes(pull)[:FILE_LIMIT], lambda change: api.shapes.change(change, pull.head), request)


@routes.add("GET", "/pulls/{number}/commits", READ)
def list_commits(api: Api, request: Request) -> Reply:
    return paged(api.project.commits(api.pull(request))[:250], api.shapes.commit, request)


@routes.add("GET", "/pulls/{number}/reviews", READ)
def list_reviews(api: Api, request: Request) -> Reply:
    pull = api.pull(request)
    return paged(pull.reviews, lambda review: api.shapes.review(pull, review), request)


@routes.add("GET", "/commits/{sha}/pulls", READ)
def list_pulls_of_commit(api: Api, request: Request) -> Reply:
    sha = api.project.git.resolve(request.params["sha"])
    if sha is None:
        raise failure(422, f"No commit found for SHA: {request.params['sha']}")
    pulls = [pull for pull in api.project.requests_with(sha) if pull.state != "closed"]
    return paged(pulls, api.shapes.listed_pull, request)
