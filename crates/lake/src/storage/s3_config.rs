//! Trino's keys for S3, and the client that they describe.

use std::fmt;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use tributary_config::{ConfigError, Properties};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// For a whole request, which may be a large part of a file on a slow link.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_RETRIES: usize = 4;
const RETRY_TIMEOUT: Duration = Duration::from_secs(5);

/// The environment has credentials if it has all the variables of one of these.
const CREDENTIAL_SOURCES: [&[Key]; 4] = [
    &[Key::AccessKeyId],
    &[Key::WebIdentityTokenFile, Key::RoleArn],
    &[Key::ContainerCredentialsRelativeUri],
    &[
        Key::ContainerCredentialsFullUri,
        Key::ContainerAuthorizationTokenFile,
    ],
];

#[derive(Default)]
pub struct S3Config {
    pub endpoint: Option<Url>,
    region: Option<String>,
    /// The access key and the secret key.
    keys: Option<(String, String)>,
    path_style: bool,
}

impl fmt::Debug for S3Config {
    /// Leaves out the keys.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Config")
            .field("endpoint", &self.endpoint)
            .finish_non_exhaustive()
    }
}

impl S3Config {
    pub fn new(properties: &mut Properties) -> Result<Self, ConfigError> {
        properties.flag("fs.native-s3.enabled")?;
        let scheme = if properties.flag("hive.s3.ssl.enabled")? == Some(false) {
            "http"
        } else {
            "https"
        };
        let endpoint = either_spelling(properties, "s3.endpoint", text)?
            .map(|text| {
                parse_endpoint(&text, scheme)
                    .map_err(|problem| properties.invalid("s3.endpoint", problem))
            })
            .transpose()?;
        let keys = match (
            either_spelling(properties, "s3.aws-access-key", text)?,
            either_spelling(properties, "s3.aws-secret-key", text)?,
        ) {
            (Some(access_key), Some(secret_key)) => Some((access_key, secret_key)),
            (None, None) => None,
            _ => {
                return Err(properties.invalid(
                    "s3.aws-access-key",
                    "and 's3.aws-secret-key' must be set together",
                ));
            }
        };
        let region = either_spelling(properties, "s3.region", text)?;
        for (key, value) in [
            ("s3.region", region.as_ref()),
            ("s3.aws-access-key", keys.as_ref().map(|keys| &keys.0)),
        ] {
            // These go into a header, where the client would panic on anything else.
            if value.is_some_and(|value| !value.bytes().all(|byte| byte.is_ascii_graphic())) {
                return Err(properties.invalid(key, "must be ASCII, with no spaces"));
            }
        }
        let path_style =
            either_spelling(properties, "s3.path-style-access", Properties::flag)?.unwrap_or(false);
        Ok(Self {
            endpoint,
            region,
            keys,
            path_style,
        })
    }

    /// What the catalog leaves unsaid comes from the `AWS_*` environment.
    pub fn client(&self, bucket: &str) -> Result<AmazonS3, String> {
        let environment = AmazonS3Builder::from_env();
        let variable = |key: &Key| environment.get_config_value(key);
        let mut builder = match &self.keys {
            Some((access_key, secret_key)) => AmazonS3Builder::new()
                .with_access_key_id(access_key)
                .with_secret_access_key(secret_key),
            None if CREDENTIAL_SOURCES
                .iter()
                .any(|keys| keys.iter().all(|key| variable(key).is_some())) =>
            {
                environment.clone()
            }
            None => {
                return Err("there are no S3 credentials. Set s3.aws-access-key and s3.aws-secret-key in the catalog, \
                            or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                    .to_owned());
            }
        };
        if let Some(region) = self.region.clone().or_else(|| variable(&Key::Region)) {
            builder = builder.with_region(region);
        }
        let mut endpoint = self.endpoint.clone();
        if let (None, Some(text)) = (
            &endpoint,
            variable(&Key::S3Endpoint).or_else(|| variable(&Key::Endpoint)),
        ) {
            endpoint = Some(
                parse_endpoint(&text, "https")
                    .map_err(|problem| format!("AWS_ENDPOINT_URL {problem}"))?,
            );
        }
        // A bucket with a dot in its name does not match the server's wildcard certificate.
        let mut bucket_in_host = !self.path_style && !bucket.contains('.');
        if let Some(mut endpoint) = endpoint {
            match endpoint.host() {
                Some(Host::Domain(domain)) if bucket_in_host && domain != "localhost" => {
                    let host = format!("{bucket}.{domain}");
                    endpoint
                        .set_host(Some(&host))
                        .map_err(|error| error.to_string())?;
                }
                _ => bucket_in_host = false,
            }
            builder = builder.with_config(Key::S3Endpoint, endpoint.as_str().trim_end_matches('/'));
        }
        builder
            .with_bucket_name(bucket)
            .with_virtual_hosted_style_request(bucket_in_host)
            .with_client_options(
                ClientOptions::new()
                    .with_allow_http(true)
                    .with_connect_timeout(CONNECT_TIMEOUT)
                    .with_timeout(REQUEST_TIMEOUT),
            )
            .with_retry(RetryConfig {
                backoff: BackoffConfig::default(),
                max_retries: MAX_RETRIES,
                retry_timeout: RETRY_TIMEOUT,
            })
            .build()
            .map_err(|error| error.to_string())
    }
}

fn text(properties: &mut Properties, key: &str) -> Result<Option<String>, ConfigError> {
    Ok(properties.text(key))
}

/// The value of `key`, or of its older spelling, which starts with `hive.`.
fn either_spelling<T>(
    properties: &mut Properties,
    key: &str,
    take: fn(&mut Properties, &str) -> Result<Option<T>, ConfigError>,
) -> Result<Option<T>, ConfigError> {
    match (
        take(properties, key)?,
        take(properties, &format!("hive.{key}"))?,
    ) {
        (Some(_), Some(_)) => {
            Err(properties.invalid(key, format_args!("is also set as 'hive.{key}'")))
        }
        (newer, older) => Ok(newer.or(older)),
    }
}

fn parse_endpoint(text: &str, default_scheme: &str) -> Result<Url, &'static str> {
    let url = if text.contains("://") {
        Url::parse(text)
    } else {
        Url::parse(&format!("{default_scheme}://{text}"))
    };
    url.ok()
        .filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
        })
        .ok_or("must be an http or https URL, with no user or password")
}
