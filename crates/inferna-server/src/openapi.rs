//! The routes, each added with its types, so that the OpenAPI document describes what is served.

use axum::Router;
use axum::routing::MethodRouter;
use inferna_core::{OptionSpec, Options};
use inferna_protocol::ApiError;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::app::App;
use crate::refusal::is_plain;

/// A route also answers without `/v1`, which people leave out of a client's base URL.
pub(crate) fn unversioned(path: &str) -> &str {
    path.strip_prefix("/v1").unwrap_or(path)
}

pub(crate) struct Api {
    router: Router<App>,
    paths: Value,
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

/// The description of the route that was added last.
pub(crate) struct Operation<'a>(&'a mut Value);

impl Api {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
        Self {
            router: Router::new(),
            paths: json!({}),
            requests: settings.clone().into_generator(),
            answers: settings.for_serialize().into_generator(),
        }
    }

    pub fn add<Answer: JsonSchema>(
        &mut self,
        method: &str,
        path: &str,
        summary: &str,
        handler: MethodRouter<App>,
    ) -> Operation<'_> {
        if unversioned(path) != path {
            self.router =
                std::mem::take(&mut self.router).route(unversioned(path), handler.clone());
        }
        self.router = std::mem::take(&mut self.router).route(path, handler);
        let error = match is_plain(path) {
            true => self.requests.subschema_for::<String>(),
            false => self.requests.subschema_for::<ApiError>(),
        };
        let error =
            json!({"type": "object", "required": ["error"], "properties": {"error": error}});
        let operation = &mut self.paths[path.replace('*', "")][method];
        *operation = json!({
            "summary": summary,
            "responses": {
                "200": {"description": "The answer", "content": {"application/json": {"schema": self.answers.subschema_for::<Answer>()}}},
                "default": {"description": "A refusal, in the route's dialect", "content": {"application/json": {"schema": error}}},
            },
        });
        Operation(operation)
    }

    pub fn get<Answer: JsonSchema>(
        &mut self,
        path: &str,
        summary: &str,
        handler: MethodRouter<App>,
    ) -> Operation<'_> {
        self.add::<Answer>("get", path, summary, handler)
    }

    pub fn post<Request: JsonSchema, Answer: JsonSchema>(
        &mut self,
        path: &str,
        summary: &str,
        handler: MethodRouter<App>,
    ) -> Operation<'_> {
        self.with_body::<Request, Answer>("post", path, summary, handler)
    }

    pub fn with_body<Request: JsonSchema, Answer: JsonSchema>(
        &mut self,
        method: &str,
        path: &str,
        summary: &str,
        handler: MethodRouter<App>,
    ) -> Operation<'_> {
        let schema = self.requests.subschema_for::<Request>();
        let operation = self.add::<Answer>(method, path, summary, handler);
        operation.0["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": schema}}});
        operation
    }

    pub fn finish(self) -> (Router<App>, Value) {
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "inferna", "version": env!("CARGO_PKG_VERSION")},
            "paths": self.paths,
            "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
            "security": [{}, {"key": []}],
        });
        (self.router, document)
    }
}

impl Operation<'_> {
    fn schema(&mut self) -> &mut Value {
        &mut self.0["requestBody"]["content"]["application/json"]["schema"]
    }

    /// The request also takes these options, apart from those in `except`.
    pub fn options<O: Options>(mut self, except: &[&str]) -> Self {
        let offered = |spec: &&OptionSpec| !spec.internal && !except.contains(&spec.name);
        for spec in O::specs().iter().filter(offered) {
            for name in spec.names() {
                let property = &mut self.schema()["properties"][name];
                if property.is_null() {
                    *property = spec.schema();
                }
            }
        }
        self
    }

    /// The request is a form with these files, of which the first is required.
    pub fn form(mut self, files: &[&str]) -> Self {
        let mut schema = self.schema().take();
        for name in files {
            schema["properties"][name] = json!({"type": "string", "format": "binary"});
        }
        schema["required"] = schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .cloned()
            .chain([files[0].into()])
            .collect();
        self.0["requestBody"]["content"] = json!({"multipart/form-data": {"schema": schema}});
        self
    }

    /// The request may also be such a form.
    pub fn or_form(mut self, files: &[&str]) -> Self {
        let schema = self.schema().clone();
        let mut both = self.form(files);
        *both.schema() = schema;
        both
    }

    /// The answer may also be of these types.
    pub fn or(self, kinds: &[&str]) -> Self {
        kinds
            .iter()
            .for_each(|kind| self.0["responses"]["200"]["content"][kind] = json!({}));
        self
    }

    /// The answer is of these types, and never JSON.
    pub fn only(self, kinds: &[&str]) -> Self {
        self.0["responses"]["200"]["content"] = json!({});
        self.or(kinds)
    }

    pub fn in_path(self, name: &str) {
        self.0["parameters"] =
            json!([{"name": name, "in": "path", "required": true, "schema": {"type": "string"}}]);
    }
}
