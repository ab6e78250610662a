//! GitHub's REST API, and its GraphQL API for the one thing that REST does not tell: who edited a comment.

use std::collections::BTreeMap;

use async_trait::async_trait;
use http::Method;
use itertools::Itertools;
use octocrab::Octocrab;
use serde::Deserialize;
use serde_json::json;

use crate::ci::forge::{
    Api, Comment, Dialect, Entry, Forge, MOST_FILES, Opinion, Reply, Request, Review, Stage, State, Status, User,
    required, segment,
};
use crate::engine::Interrupt;
use crate::error::{Doing, Error, Result};
use crate::net::{self, variable};

const COMMENTS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { comments(first: 100, after: $after) {
    nodes { fullDatabaseId body viewerDidAuthor lastEditedAt author { ...actor } editor { ...actor } }
    pageInfo { hasNextPage endCursor }
  } } }
}
fragment actor on Actor { __typename login ... on User { databaseId } ... on Bot { databaseId } }";

pub struct GitHub {
    api: Api,
    /// `owner/name`.
    repository: String,
    url: String,
}

struct Client(Octocrab);

#[async_trait(?Send)]
impl Dialect for Client {
    fn name(&self) -> &'static str {
        "GitHub"
    }

    async fn send(&self, request: http::Request<String>) -> Result<reqwest::Response> {
        match self.0.execute(request).await {
            Ok(response) => Ok(response.map(reqwest::Body::wrap).into()),
            // Only the root cause: the others quote the address, and that of an archive holds a token.
            Err(error) => {
                let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                let cause = chain.last().map(ToString::to_string).unwrap_or_default();
                Err(Error::new(cause.split(" for url").next().unwrap_or_default()))
            }
        }
    }

    fn permissions_help(&self) -> &'static str {
        "the job's `permissions` need `contents: read`, `pull-requests: write` and `statuses: write`"
    }
}

impl GitHub {
    pub fn new(token: &str, interrupt: &Interrupt) -> Result<Self> {
        let base = variable("GITHUB_API_URL").unwrap_or_else(|| "https://api.github.com".into());
        let base = base.trim_end_matches('/');
        let graphql = variable("GITHUB_GRAPHQL_URL");
        let graphql = graphql.unwrap_or_else(|| format!("{}/graphql", base.trim_end_matches("/v3")));
        // Octocrab would put a base's path in front of the GraphQL address too.
        let origin = url::Url::parse(base).cannot("use GITHUB_API_URL")?.origin().ascii_serialization();
        http::HeaderValue::from_str(token).cannot("use the GitHub token")?;

        let what = "start GitHub's client";
        let http = net::http_client()?.redirect(reqwest::redirect::Policy::none()).build().cannot(what)?;
        let builder = Octocrab::builder().base_uri(&origin).and_then(|builder| builder.upload_uri(&origin));
        let builder = builder.cannot(what)?.add_header(http::header::USER_AGENT, net::USER_AGENT.into());
        let client = Client(builder.personal_token(token).build_with_reqwest(http).cannot(what)?);

        let repository = required("GITHUB_REPOSITORY")?;
        Ok(Self { api: Api::new(client, graphql, interrupt), url: format!("{base}/repos/{repository}"), repository })
    }

    fn at(&self, path: impl std::fmt::Display) -> String {
        format!("{}/{path}", self.url)
    }
}

#[derive(Deserialize)]
struct Sha {
    sha: String,
}

#[derive(Deserialize)]
struct Account {
    id: u64,
    login: String,
    #[serde(rename = "type")]
    kind: String,
}

impl From<Account> for User {
    fn from(Account { id, login, .. }: Account) -> Self {
        Self { id, login }
    }
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    state: String,
    #[serde(default)]
    draft: bool,
    merged_at: Option<String>,
    merge_commit_sha: Option<String>,
    user: Option<Account>,
    head: Side,
    base: Side,
    html_url: String,
}

#[derive(Deserialize)]
struct Side {
    sha: String,
    #[serde(rename = "ref")]
    branch: String,
    /// Null for a fork that was deleted.
    repo: Option<Repository>,
}

#[derive(Deserialize, PartialEq)]
struct Repository {
    id: u64,
}

impl From<Pull> for Request {
    fn from(pull: Pull) -> Self {
        let state = match (pull.state.as_str(), pull.merged_at) {
            ("open", _) => Stage::Open,
            (_, Some(_)) => Stage::Merged,
            (_, None) => Stage::Closed,
        };
        Self {
            number: pull.number,
            state,
            draft: pull.draft,
            fork: pull.head.repo.is_none() || pull.head.repo != pull.base.repo,
            author: pull.user.map(User::from),
            head: pull.head.sha,
            base_branch: pull.base.branch,
            url: pull.html_url,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IssueComment {
    full_database_id: String,
    body: String,
    viewer_did_author: bool,
    last_edited_at: Option<String>,
    author: Option<Actor>,
    editor: Option<Actor>,
}

#[derive(Deserialize, PartialEq)]
struct Actor {
    #[serde(rename = "__typename")]
    kind: String,
    login: String,
    #[serde(rename = "databaseId")]
    id: Option<u64>,
}

impl TryFrom<IssueComment> for Comment {
    type Error = Error;

    fn try_from(comment: IssueComment) -> Result<Self> {
        // An editor whose account is gone is null, like no editor at all.
        let was_edited = comment.editor.is_some() || comment.last_edited_at.is_some();
        Ok(Self {
            id: comment.full_database_id.parse().cannot("read a comment's id")?,
            by_bot: comment.author.as_ref().is_some_and(|author| author.kind == "Bot"),
            ours: comment.viewer_did_author,
            edited: was_edited && comment.editor != comment.author,
            author: comment.author.and_then(|Actor { kind, login, id }| {
                // REST knows an app by this name. The bare one may be some person's.
                Some(User { id: id?, login: if kind == "Bot" { format!("{login}[bot]") } else { login } })
            }),
            body: comment.body,
        })
    }
}

#[async_trait(?Send)]
impl Forge for GitHub {
    fn comment_limit(&self) -> usize {
        65_536
    }

    async fn default_branch(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Settings {
            default_branch: String,
        }
        Ok(self.api.get::<Settings>(&self.url).await?.default_branch)
    }

    async fn tip(&self, branch: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Reference {
            object: Sha,
        }
        let url = self.at(format!("git/ref/heads/{}", branch.split('/').map(segment).join("/")));
        Ok(self.api.get::<Reference>(&url).await?.object.sha)
    }

    async fn merge_base(&self, base: &str, head: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Comparison {
            merge_base_commit: Sha,
        }
        let url = self.at(format!("compare/{base}...{head}?per_page=1"));
        Ok(self.api.get::<Comparison>(&url).await?.merge_base_commit.sha)
    }

    async fn tree(&self, commit: &str) -> Result<Vec<Entry>> {
        #[derive(Deserialize)]
        struct Tree {
            tree: Vec<Item>,
            truncated: bool,
        }
        #[derive(Deserialize)]
        struct Item {
            path: String,
            mode: String,
            sha: String,
            #[serde(rename = "type")]
            kind: String,
        }
        let Tree { tree, truncated } = self.api.get(&self.at(format!("git/trees/{commit}?recursive=1"))).await?;
        if truncated {
            return Err(Error::new(format!("commit {commit} has more files than GitHub lists, about {MOST_FILES}"))
                .help("keep the manifest in a smaller repository, or use the `command` input on a checkout"));
        }
        let files = tree.into_iter().filter(|item| item.kind != "tree");
        Ok(files.map(|Item { path, mode, sha, .. }| Entry { path, mode, id: sha }).collect())
    }

    async fn blob(&self, id: &str) -> Result<Reply> {
        self.api.download(&self.at(format!("git/blobs/{id}")), Some("application/vnd.github.raw+json")).await
    }

    async fn archive(&self, commit: &str) -> Result<Reply> {
        self.api.download(&self.at(format!("tarball/{commit}")), None).await
    }

    async fn request(&self, number: u64) -> Result<Request> {
        Ok(self.api.get::<Pull>(&self.at(format!("pulls/{number}"))).await?.into())
    }

    async fn merged_as(&self, commit: &str) -> Result<Option<Request>> {
        let pulls: Vec<Pull> = self.api.list(&self.at(format!("commits/{commit}/pulls")), "").await?;
        let made_it = |pull: &Pull| pull.merged_at.is_some() && pull.merge_commit_sha.as_deref() == Some(commit);
        Ok(pulls.into_iter().find(made_it).map(Request::from))
    }

    async fn can_write(&self, user: &User) -> Result<bool> {
        #[derive(Deserialize)]
        struct Access {
            permission: String,
        }
        match self.api.get::<Access>(&self.at(format!("collaborators/{}/permission", segment(&user.login)))).await {
            Err(failure) if failure.is(404) => Ok(false),
            access => Ok(matches!(access?.permission.as_str(), "admin" | "maintain" | "write")),
        }
    }

    async fn reviews(&self, request: &Request) -> Result<Vec<Review>> {
        #[derive(Deserialize)]
        struct Given {
            user: Option<Account>,
            state: String,
            commit_id: Option<String>,
        }
        let history: Vec<Given> = self.api.list(&self.at(format!("pulls/{}/reviews", request.number)), "").await?;
        let mut latest = BTreeMap::new();
        for Given { user, state, commit_id } in history {
            // Any workflow could approve as a bot.
            let Some(user) = user.filter(|user| user.kind != "Bot") else { continue };
            let opinion = match state.as_str() {
                "APPROVED" if commit_id.as_ref() == Some(&request.head) => Some(Opinion::ApprovesHead),
                "APPROVED" => Some(Opinion::ApprovedEarlier),
                "CHANGES_REQUESTED" => Some(Opinion::WantsChanges),
                "DISMISSED" => None,
                _ => continue,
            };
            latest.insert(user.id, opinion.map(|opinion| Review { by: user.into(), opinion }));
        }
        Ok(latest.into_values().flatten().collect())
    }

    async fn comments(&self, request: u64) -> Result<Vec<Comment>> {
        let (owner, name) = self.repository.split_once('/').unwrap_or_default();
        let variables = json!({"owner": owner, "name": name, "number": request});
        let listed = self.api.connection::<IssueComment>(COMMENTS, variables, "/repository/pullRequest/comments");
        listed.await?.0.into_iter().map(Comment::try_from).collect()
    }

    async fn create_comment(&self, request: u64, body: &str) -> Result<bool> {
        self.api.create(&self.at(format!("issues/{request}/comments")), &json!({"body": body})).await
    }

    async fn edit_comment(&self, _request: u64, comment: u64, body: &str) -> Result<()> {
        let url = self.at(format!("issues/comments/{comment}"));
        Ok(self.api.write(Method::PATCH, &url, Some(&json!({"body": body}))).await?)
    }

    async fn delete_comment(&self, _request: u64, comment: u64) -> Result<()> {
        self.api.delete(&self.at(format!("issues/comments/{comment}"))).await
    }

    async fn acknowledge(&self, _request: u64, comment: u64) -> Result<()> {
        let url = self.at(format!("issues/comments/{comment}/reactions"));
        self.api.create(&url, &json!({"content": "eyes"})).await.map(drop)
    }

    async fn set_status(&self, commit: &str, status: &Status) -> Result<()> {
        let state = match status.state {
            State::Passed => "success",
            State::Waiting | State::Running => "pending",
            State::Failed => "failure",
        };
        let body = json!({"state": state, "context": status.name, "description": status.description, "target_url": status.url});
        Ok(self.api.write(Method::POST, &self.at(format!("statuses/{commit}")), Some(&body)).await?)
    }
}
