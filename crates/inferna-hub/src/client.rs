//! Requests to the hub, and what its refusals mean.

use std::time::Duration;

use inferna_core::{Error, Result, without_secrets};
use serde::Deserialize;
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

use crate::select::is_word;
use crate::{Listing, Repo, Settings};

const MAX_LISTING_BYTES: u64 = 32 << 20;

/// A connection to the hub.
pub struct Hub {
    agent: Agent,
    settings: Settings,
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
        })
    }

    /// The files on a repository's main branch.
    pub fn listing(&self, repo: &Repo) -> Result<Listing> {
        #[derive(Deserialize)]
        struct Info {
            sha: String,
            siblings: Vec<Sibling>,
        }
        #[derive(Deserialize)]
        struct Sibling {
            rfilename: String,
        }

        let url = format!("{}/api/models/{repo}", self.settings.endpoint);
        let mut response = self.check(repo, self.authorised(self.agent.get(url)).call())?;
        let body = response
            .body_mut()
            .with_config()
            .limit(MAX_LISTING_BYTES)
            .read_to_vec();
        let info = serde_json::from_slice::<Info>(&body.map_err(|e| self.unreachable(repo, e))?);
        let info = info.ok().filter(|info| is_plain_name(&info.sha));
        let info =
            info.ok_or_else(|| self.unreachable(repo, "the answer is not a list of files"))?;
        let files = info.siblings.into_iter().map(|sibling| sibling.rfilename);
        Ok(Listing {
            revision: info.sha,
            files: files.filter(|file| stays_inside(file)).collect(),
        })
    }

    pub(crate) fn describe(&self, repo: &Repo, revision: &str, file: &str) -> Result<Remote> {
        let endpoint = &self.settings.endpoint;
        let mut url = format!("{endpoint}/{repo}/resolve/{revision}/{}", escape(file));
        for _ in 0..5 {
            // A redirect to storage carries the headers that we need, so it is not followed.
            let request = self.agent.head(&url).config().max_redirects(0).build();
            let response = self.check(repo, self.authorised(request).call())?;
            let header = |name| response.headers().get(name)?.to_str().ok();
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

    pub(crate) fn get(&self, repo: &Repo, url: &str, from: u64) -> Result<Response<Body>> {
        let mut request = self.authorised(self.agent.get(url));
        if from > 0 {
            request = request.header("Range", format!("bytes={from}-"));
        }
        self.check(repo, request.call())
    }

    fn authorised<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.settings.token {
            Some(token) => request.header("Authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    fn check(
        &self,
        repo: &Repo,
        result: Result<Response<Body>, ureq::Error>,
    ) -> Result<Response<Body>> {
        let response = result.map_err(|error| self.unreachable(repo, error))?;
        let endpoint = &self.settings.endpoint;
        let status = response.status();
        let code = response
            .headers()
            .get("x-error-code")
            .and_then(|code| code.to_str().ok());
        Err(match (status.as_u16(), code) {
            (..=399, _) => return Ok(response),
            (_, Some("GatedRepo")) => Error::Download(format!(
                "{repo} is gated: accept its terms at {endpoint}/{repo}, then set HF_TOKEN to a \
                 token of that account from {endpoint}/settings/tokens"
            )),
            // The hub does not reveal whether a private repository exists.
            (401 | 404, _) => Error::ModelNotFound(format!(
                "{repo} is not a folder here, and {endpoint} does not have it; check the name, \
                 and HF_TOKEN if it is private"
            )),
            _ => self.unreachable(repo, format!("it answered {status}")),
        })
    }

    pub(crate) fn unreachable(&self, repo: &Repo, reason: impl std::fmt::Display) -> Error {
        let endpoint = &self.settings.endpoint;
        Error::Download(without_secrets(&format!(
            "cannot fetch {repo} from {endpoint}: {reason}"
        )))
    }
}

/// A name from the hub becomes a path here, so it may not lead out of the cache.
fn is_plain_name(name: &str) -> bool {
    is_word(name) && !name.starts_with('.')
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
