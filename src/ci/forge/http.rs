//! Requests to a forge's API, with what both need: rate limits, retries, redirects, paging and bounds.

use std::io::Write;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use url::Url;

use crate::engine::Interrupt;
use crate::error::{Doing, Error, Result, causes};

const ATTEMPTS: u32 = 9;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// How long one request may wait for rate limits, in all.
const RATE_LIMIT_PATIENCE: Duration = Duration::from_secs(15 * 60);
/// Once the job is cancelled, its runner kills it within ten seconds.
const HURRIED: Duration = Duration::from_secs(3);
const MOST_REDIRECTS: usize = 3;
const MOST_PAGES: usize = 1_500;
const LARGEST_JSON: u64 = 256 << 20;

/// What is particular to one forge's API.
#[async_trait(?Send)]
pub trait Dialect {
    fn name(&self) -> &'static str;
    /// Sends it once and follows no redirect. The token goes only to the API's own host.
    async fn send(&self, request: http::Request<String>) -> Result<reqwest::Response>;
    /// What to do about a 401, 403 or 404.
    fn permissions_help(&self) -> &'static str;
}

pub struct Api {
    dialect: Box<dyn Dialect>,
    graphql: String,
    interrupt: Interrupt,
}

/// An answer whose body is still to be read.
pub struct Reply {
    response: reqwest::Response,
    what: String,
}

/// Why a request did not succeed.
pub struct Failure {
    /// `None` when there was no answer.
    pub status: Option<StatusCode>,
    pub error: Error,
    /// The forge asks for this pause, and has done nothing.
    rate_limit: Option<Duration>,
}

impl Failure {
    /// It may or may not have taken effect.
    pub fn is_uncertain(&self) -> bool {
        self.status.is_none_or(|status| status.is_server_error())
    }

    pub fn is(&self, status: u16) -> bool {
        self.status.is_some_and(|own| own == status)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { status: None, error, rate_limit: None }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Api {
    pub fn new(dialect: impl Dialect + 'static, graphql: String, interrupt: &Interrupt) -> Self {
        Self { dialect: Box::new(dialect), graphql, interrupt: interrupt.clone() }
    }

    pub async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, Failure> {
        self.repeating(true, async || Ok(self.once(Method::GET, url, None, None).await?.json().await?)).await
    }

    pub async fn download(&self, url: &str, accept: Option<&str>) -> Result<Reply> {
        Ok(self.repeating(true, async || self.once(Method::GET, url, None, accept).await).await?)
    }

    /// A write that does no harm if it is repeated.
    pub async fn write(&self, method: Method, url: &str, body: Option<&Value>) -> Result<(), Failure> {
        self.repeating(true, async || self.once(method.clone(), url, body, None).await.map(drop)).await
    }

    /// Is repeated only after a rate limit. `false` means that nobody knows whether it took effect.
    pub async fn create(&self, url: &str, body: &Value) -> Result<bool> {
        match self.repeating(false, async || self.once(Method::POST, url, Some(body), None).await).await {
            Err(failure) if failure.is_uncertain() => Ok(false),
            result => Ok(result.map(|_| true)?),
        }
    }

    /// What is gone already counts as deleted.
    pub async fn delete(&self, url: &str) -> Result<()> {
        self.write(Method::DELETE, url, None)
            .await
            .or_else(|failure| if failure.is(404) { Ok(()) } else { Err(failure.error) })
    }

    /// All pages. `query` is empty, or ends in `&`.
    pub async fn list<T: DeserializeOwned>(&self, url: &str, query: &str) -> Result<Vec<T>> {
        let (mut items, first) = (Vec::new(), format!("{query}per_page=100"));
        let mut query = first.clone();
        for _ in 0..MOST_PAGES {
            let page = async || {
                let reply = self.once(Method::GET, &format!("{url}?{query}"), None, None).await?;
                Ok((next_page(reply.response.headers(), &first), reply.json::<Vec<T>>().await?))
            };
            let (next, page) = self.repeating(true, page).await?;
            items.extend(page);
            let Some(next) = next else { return Ok(items) };
            query = next;
        }
        Err(Error::new(format!("{} lists more than {MOST_PAGES} pages at {url}", self.dialect.name())))
    }

    /// The nodes of the connection at `pointer`, from a query that takes `$after`. Also gives the last page's data.
    pub async fn connection<T: DeserializeOwned>(
        &self,
        query: &str,
        mut variables: Value,
        pointer: &str,
    ) -> Result<(Vec<T>, Value)> {
        let (name, mut nodes) = (self.dialect.name(), Vec::new());
        for _ in 0..MOST_PAGES {
            let mut data = self.graphql(query, &variables).await?;
            let page = data.pointer_mut(pointer).map(Value::take).filter(Value::is_object).ok_or_else(|| {
                Error::new(format!("{name} does not show this request's comments"))
                    .help(self.dialect.permissions_help())
            })?;
            let listed: Vec<Option<T>> =
                serde::Deserialize::deserialize(&page["nodes"]).cannot(format!("read {name}'s answer"))?;
            nodes.extend(listed.into_iter().flatten());
            if page["pageInfo"]["hasNextPage"] != true {
                return Ok((nodes, data));
            }
            variables["after"] = page["pageInfo"]["endCursor"].clone();
        }
        Err(Error::new(format!("{name} lists more than {MOST_PAGES} pages of comments")))
    }

    async fn graphql(&self, query: &str, variables: &Value) -> Result<Value> {
        let body = json!({"query": query, "variables": variables});
        let attempt = async || {
            let reply = self.once(Method::POST, &self.graphql, Some(&body), None).await?;
            let (headers, what) = (reply.response.headers().clone(), reply.what.clone());
            let mut answer: Value = reply.json().await?;
            let Some(first) = answer.pointer("/errors/0") else {
                return Ok(answer.get_mut("data").map(Value::take).unwrap_or_default());
            };
            let error =
                Error::new(format!("{what} failed: {}", message_in(first))).help(self.dialect.permissions_help());
            let limited = first["type"].as_str().is_some_and(|kind| kind.starts_with("RATE_LIMIT"));
            let status = if limited { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::BAD_REQUEST };
            Err(Failure { status: Some(status), error, rate_limit: rate_limit(status, &headers, "") })
        };
        Ok(self.repeating(true, attempt).await?)
    }

    async fn repeating<T>(&self, harmless: bool, attempt: impl AsyncFn() -> Result<T, Failure>) -> Result<T, Failure> {
        let (mut failures, mut limited_for) = (0, Duration::ZERO);
        loop {
            let cancelled = self.interrupt.check().is_err();
            let result = if cancelled {
                let late = |_| Error::new(format!("{} did not answer in time", self.dialect.name()));
                timeout(HURRIED, attempt()).await.map_err(late)?
            } else {
                attempt().await
            };
            let failure = match result {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            let pause = match failure.rate_limit {
                Some(pause) => {
                    limited_for += pause;
                    pause
                }
                // GitLab answers 409 when two statuses race.
                None if harmless && (failure.is_uncertain() || failure.is(409)) => {
                    // No answer at all is seldom a passing fault, and each try may take a timeout.
                    failures += if failure.status.is_some() { 1 } else { 2 };
                    (FIRST_PAUSE * 2_u32.pow(failures)).min(LONGEST_PAUSE)
                }
                None => return Err(failure),
            };
            if failures >= ATTEMPTS || limited_for > RATE_LIMIT_PATIENCE || cancelled && pause + limited_for >= HURRIED
            {
                return Err(failure);
            }
            if pause > LONGEST_PAUSE {
                tracing::warn!("waiting {}s for {}'s rate limit", pause.as_secs(), self.dialect.name());
            }
            tokio::select! {
                () = sleep(pause) => {}
                _ = self.interrupt.raised(), if !cancelled => {}
            }
        }
    }

    async fn once(
        &self,
        method: Method,
        url: &str,
        body: Option<&Value>,
        accept: Option<&str>,
    ) -> Result<Reply, Failure> {
        let mut url = Url::parse(url).cannot(format!("use {url} as an address"))?;
        let what = format!("{method} {} on {}", url.path(), self.dialect.name());
        for _ in 0..=MOST_REDIRECTS {
            let mut request = http::Request::builder().method(&method).uri(url.as_str());
            for (name, value) in [("accept", accept), ("content-type", body.map(|_| "application/json"))] {
                request = if let Some(value) = value { request.header(name, value) } else { request };
            }
            let request = request.body(body.map(Value::to_string).unwrap_or_default()).cannot(&what)?;
            let response = self.dialect.send(request).await.map_err(|error| {
                error.about(&what).help("check the runner's network, HTTPS_PROXY and NO_PROXY, and the server's CA")
            })?;
            let location = header(response.headers(), "location").and_then(|location| url.join(location).ok());
            match location.filter(|_| method == Method::GET && response.status().is_redirection()) {
                Some(location) => url = location,
                None if response.status().is_success() => return Ok(Reply { response, what }),
                None => return Err(self.failure(Reply { response, what }).await),
            }
        }
        Err(Error::new(format!("{what} is redirected too often")).into())
    }

    async fn failure(&self, reply: Reply) -> Failure {
        let (status, headers, what) = (reply.response.status(), reply.response.headers().clone(), reply.what.clone());
        let message = reply.json().await.map(|answer| format!(": {}", message_in(&answer))).unwrap_or_default();
        let rate_limit = rate_limit(status, &headers, &message);
        let error = Error::new(format!("{what} answered {status}{message}"));
        let error = match status.as_u16() {
            _ if rate_limit.is_some() => error.help("try again once the rate limit has passed"),
            401 | 403 | 404 => error.help(self.dialect.permissions_help()),
            500.. => error.help("try again later"),
            _ => error,
        };
        Failure { status: Some(status), error, rate_limit }
    }
}

impl Reply {
    pub async fn copy_to(mut self, to: &mut impl Write, limit: u64) -> Result<()> {
        let mut size = 0;
        // A download's address may hold a token.
        let broken = |error: reqwest::Error| Error::new(format!("{}: {}", self.what, causes(&error.without_url())));
        while let Some(chunk) = self.response.chunk().await.map_err(broken)? {
            size += chunk.len() as u64;
            if size > limit {
                return Err(Error::new(format!("{} gives more than {} MiB", self.what, limit >> 20)));
            }
            to.write_all(&chunk).cannot("store a download")?;
        }
        Ok(())
    }

    async fn json<T: DeserializeOwned>(self) -> Result<T> {
        let (mut bytes, what) = (Vec::new(), format!("read the answer to {}", self.what));
        self.copy_to(&mut bytes, LARGEST_JSON).await?;
        serde_json::from_slice(&bytes).cannot(what)
    }
}

/// Text as one segment of a path, or one value of a query.
pub fn segment(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
}

fn message_in(answer: &Value) -> String {
    let parts = ["/message", "/error", "/errors/0/message"].iter().filter_map(|pointer| answer.pointer(pointer));
    itertools::join(parts.map(|part| part.as_str().map_or_else(|| part.to_string(), str::to_owned)), ": ")
}

/// The next page's query. The rest of the link is not used: behind a proxy it may name another host.
fn next_page(headers: &HeaderMap, first: &str) -> Option<String> {
    let link = header(headers, "link").and_then(|links| links.split('<').find(|link| link.contains("rel=\"next\"")));
    let linked = link.and_then(|link| Some(link.split_once('>')?.0.split_once('?')?.1.to_owned()));
    linked.or_else(|| header(headers, "x-next-page").map(|page| format!("{first}&page={page}")))
}

fn rate_limit(status: StatusCode, headers: &HeaderMap, message: &str) -> Option<Duration> {
    if !matches!(status.as_u16(), 403 | 429) {
        return None;
    }
    let number = |name| header(headers, name)?.parse::<u32>().ok().map(u64::from);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let unsaid = (status == 429 || message.contains("secondary rate")).then_some(60);
    let seconds = number("retry-after").or(reset.map(|reset| reset.saturating_sub(now) + 1)).or(unsaid)?;
    Some(Duration::from_secs(seconds.max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn only_a_rate_limit_is_waited_for() {
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1")];
        let left = [("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1")];
        for (status, given, message, seconds) in [
            (403, &[("retry-after", "7")][..], "", Some(7)),
            (403, &spent, "", Some(1)),
            (403, &left, "You have exceeded a secondary rate limit", Some(60)),
            (429, &[], "", Some(60)),
            (403, &left, "Resource not accessible by integration", None),
            (404, &spent, "", None),
        ] {
            let pause = rate_limit(StatusCode::from_u16(status).unwrap(), &headers(given), message);
            assert_eq!(pause, seconds.map(Duration::from_secs), "{status} {given:?}");
        }
    }

    #[test]
    fn the_next_page_never_leads_to_another_host() {
        let link = r#"<https://b.example/x?page=1>; rel="prev", <https://b.example/x?page_token=a,b>; rel="next""#;
        assert_eq!(next_page(&headers(&[("link", link)]), "a=1").unwrap(), "page_token=a,b");
        assert_eq!(next_page(&headers(&[("x-next-page", "2")]), "a=1").unwrap(), "a=1&page=2");
        assert_eq!(next_page(&headers(&[("x-next-page", "")]), "a=1"), None);
    }
}
