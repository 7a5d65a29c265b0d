//! An endpoint's URLs.

use reqwest::Url;

use super::{Endpoint, EndpointError};

impl Endpoint {
    /// `path` under the base URL, whose query is kept.
    pub(crate) fn api_url(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/')));
        url
    }

    /// `path` beside the base URL's `/v1`.
    pub(crate) fn server_url(&self, path: &str) -> Url {
        let (path, query) = path.split_once('?').map_or((path, self.url.query()), |(path, query)| (path, Some(query)));
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/').trim_end_matches("/v1")));
        url.set_query(query);
        url
    }

    /// The base URL without its query, which may hold a key.
    pub fn shown_url(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path().trim_end_matches('/'))
    }
}

pub(super) fn parse_url(text: &str) -> Result<Url, EndpointError> {
    match Url::parse(text.trim()) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => Err(EndpointError::UrlWithCredentials),
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(EndpointError::Url),
    }
}
