//! Requests to the hub, and what its refusals mean.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use inferna_core::{Error, OnProgress, Result, Stage, without_secrets};
use serde::Deserialize;
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Body, RequestBuilder};

use crate::repo::{MAIN, is_commit, is_plain_name};
use crate::retry::{Backoff, Failure, asked_wait};
use crate::{Listing, Repo, Settings};

const MAX_LISTING_BYTES: u64 = 32 << 20;

type Answer = Result<Response<Body>, Failure>;

/// A connection to the hub.
pub struct Hub {
    agent: Agent,
    settings: Settings,
    /// Once the hub has refused the token, what to tell the user. It is then no longer sent.
    stale_token: OnceLock<String>,
}

/// What the hub says about one file.
pub(crate) struct Remote {
    pub url: String,
    pub etag: String,
    pub size: Option<u64>,
}

impl Hub {
    /// Fails if `HF_HUB_OFFLINE` is set. Proxies come from the usual variables, and certificates
    /// from the system.
    pub fn connect(settings: &Settings, repo: &Repo) -> Result<Self> {
        if settings.offline {
            return Err(Error::Download(format!(
                "{repo} must be fetched, but HF_HUB_OFFLINE is set"
            )));
        }
        let config = Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .root_certs(RootCerts::PlatformVerifier)
                    .build(),
            )
            .user_agent(concat!("inferna/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // Large files are on other hosts, which must not see the token.
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(Duration::from_secs(15)))
            // A mirror may fetch a whole file before it answers.
            .timeout_per_read(Some(Duration::from_secs(120)));
        Ok(Self {
            agent: config.build().into(),
            settings: settings.clone(),
            stale_token: OnceLock::new(),
        })
    }

    /// The files of a repository's revision.
    pub fn listing(&self, repo: &Repo, on_progress: OnProgress<'_>) -> Result<Listing> {
        #[derive(Deserialize)]
        struct Info {
            sha: String,
            siblings: Vec<Sibling>,
        }
        #[derive(Deserialize)]
        struct Sibling {
            rfilename: String,
        }

        let mut url = format!("{}/api/models/{}", self.settings.endpoint, repo.id());
        url.extend(
            repo.escaped_revision()
                .map(|name| format!("/revision/{name}")),
        );
        let mut response = patiently(repo.id(), on_progress, || {
            match self.send(repo, || self.agent.get(&url)) {
                // A machine with no network turns to its cache at once.
                Err(Failure::Broken(error)) => Err(Failure::Final(error)),
                outcome => outcome,
            }
        })?;
        let body = response
            .body_mut()
            .with_config()
            .limit(MAX_LISTING_BYTES)
            .read_to_vec();
        let info = serde_json::from_slice::<Info>(&body.map_err(|e| self.unreachable(repo, e))?);
        let info = info.ok().filter(|info| is_plain_name(&info.sha));
        let info =
            info.ok_or_else(|| self.unreachable(repo, "the answer is not a list of files"))?;
        if repo
            .revision()
            .is_some_and(|name| is_commit(name) && name != info.sha)
        {
            return Err(self.unreachable(repo, format!("it offers {} instead", info.sha)));
        }
        let files = info.siblings.into_iter().map(|sibling| sibling.rfilename);
        Ok(Listing {
            revision: info.sha,
            files: files.filter(|file| stays_inside(file)).collect(),
        })
    }

    pub(crate) fn describe(
        &self,
        repo: &Repo,
        revision: &str,
        file: &str,
        on_progress: OnProgress<'_>,
    ) -> Result<Remote> {
        let (endpoint, id) = (&self.settings.endpoint, repo.id());
        let mut url = format!("{endpoint}/{id}/resolve/{revision}/{}", escape(file));
        for _ in 0..5 {
            // A redirect to storage carries the headers that we need, so it is not followed.
            let request = || self.agent.head(&url).config().max_redirects(0).build();
            let response = patiently(file, on_progress, || self.send(repo, request))?;
            let header = |name| header(&response, name);
            let redirected = response.status().is_redirection();
            let size = header("x-linked-size").or(header("content-length").filter(|_| !redirected));
            match (header("x-linked-etag"), header("location")) {
                (None, Some(path)) if redirected && path.starts_with('/') => {
                    let host = endpoint
                        .splitn(4, '/')
                        .take(3)
                        .collect::<Vec<_>>()
                        .join("/");
                    url = host + path;
                }
                (etag, _) => {
                    let etag = etag.or(header("etag")).unwrap_or_default();
                    let etag = etag.trim_start_matches("W/").trim_matches('"').to_owned();
                    let size = size.and_then(|size| size.parse().ok());
                    if is_plain_name(&etag) {
                        return Ok(Remote { url, etag, size });
                    }
                    break;
                }
            }
        }
        Err(self.unreachable(repo, format!("it gives no ETag for {file}")))
    }

    pub(crate) fn get(&self, repo: &Repo, url: &str, from: u64) -> Answer {
        self.send(repo, || match from {
            0 => self.agent.get(url),
            _ => self
                .agent
                .get(url)
                .header("Range", format!("bytes={from}-")),
        })
    }

    /// The hub refuses a stale token even for a public model, so the request is repeated without it.
    fn send(&self, repo: &Repo, request: impl Fn() -> RequestBuilder<WithoutBody>) -> Answer {
        let call = |request: RequestBuilder<WithoutBody>| {
            let broken = |error| Failure::Broken(self.unreachable(repo, error));
            request.call().map_err(broken)
        };
        let token = self.settings.token.as_ref();
        let Some(token) = token.filter(|_| self.stale_token.get().is_none()) else {
            return self.check(repo, call(request())?);
        };
        let response = call(request().header("Authorization", format!("Bearer {}", token.secret)))?;
        if !refuses_token(&response) {
            return self.check(repo, response);
        }
        let endpoint = &self.settings.endpoint;
        let advice = self.stale_token.get_or_init(|| {
            without_secrets(&format!(
                "{endpoint} refused the token in {}, which is wrong or has expired; replace it \
                 with one from {endpoint}/settings/tokens",
                token.origin
            ))
        });
        let response = self.check(repo, call(request())?)?;
        tracing::warn!("{advice}. Going on without it");
        Ok(response)
    }

    fn check(&self, repo: &Repo, response: Response<Body>) -> Answer {
        let (endpoint, id) = (without_secrets(&self.settings.endpoint), repo.id());
        let status = response.status();
        let answered = || {
            let said = header(&response, "x-error-message");
            let said = said.map_or(String::new(), |message| format!(" ({message})"));
            self.unreachable(repo, format!("it answered {status}{said}"))
        };
        let code = header(&response, "x-error-code");
        let error = match (status.as_u16(), code, self.stale_token.get()) {
            (..=399, ..) => return Ok(response),
            (408 | 429 | 500 | 502..=504 | 520.., ..) => {
                let wait = asked_wait(response.headers(), SystemTime::now());
                return Err(Failure::Busy(answered(), wait));
            }
            (_, Some("GatedRepo"), stale) => Error::Download(match stale {
                Some(advice) => format!("{id} is gated, and {advice}"),
                None => format!(
                    "{id} is gated: accept its terms at {endpoint}/{id}, then set HF_TOKEN to a \
                     token of that account from {endpoint}/settings/tokens"
                ),
            }),
            (_, Some("RevisionNotFound"), _) => Error::ModelNotFound(format!(
                "{id} has no branch, tag or commit {}",
                repo.revision().unwrap_or(MAIN)
            )),
            // The hub does not reveal whether a private repository exists.
            (401, _, Some(advice)) => {
                Error::Download(format!("{id} is private or does not exist, and {advice}"))
            }
            (401 | 404, ..) => Error::ModelNotFound(format!(
                "{repo} is not a folder here, and {endpoint} does not have it; check the name, \
                 and HF_TOKEN if it is private"
            )),
            _ => answered(),
        };
        Err(error.into())
    }

    pub(crate) fn unreachable(&self, repo: &Repo, reason: impl std::fmt::Display) -> Error {
        let endpoint = &self.settings.endpoint;
        Error::Download(without_secrets(&format!(
            "cannot fetch {repo} from {endpoint}: {reason}"
        )))
    }
}

/// Repeats a request for `name` while its failures may pass.
fn patiently(
    name: &str,
    on_progress: OnProgress<'_>,
    request: impl Fn() -> Answer,
) -> Result<Response<Body>> {
    let mut backoff = Backoff::default();
    loop {
        match request() {
            Ok(response) => return Ok(response),
            Err(failure) => {
                backoff.wait(failure, &mut || on_progress(Stage::Retrying.at(name, 0, 0)))?;
            }
        }
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// With a good token, the hub answers 404 for what is missing and 403 for what is closed. A mirror
/// may answer 401 for a missing model whatever the token, and then blames no token.
fn refuses_token(response: &Response<Body>) -> bool {
    let message = header(response, "x-error-message").unwrap_or_default();
    let blames_token = ["credentials", "token"]
        .iter()
        .any(|word| message.to_lowercase().contains(word));
    response.status() == 401
        && (blames_token || header(response, "x-error-code") != Some("RepoNotFound"))
}

fn stays_inside(file: &str) -> bool {
    !file.contains(['\\', ':', '\0'])
        && file.split('/').all(|part| !["", ".", ".."].contains(&part))
}

fn escape(path: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_./".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    path.bytes().map(escape).collect()
}
