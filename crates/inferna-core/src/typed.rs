//! Rust types as the shape of a reply, and of a tool's arguments.

use schemars::{JsonSchema, schema_for};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{Error, GenerationOptions, Result, ToolCall};

impl GenerationOptions {
    /// Sets `response_format` to a type's schema. The model is told its doc comments.
    #[must_use]
    pub fn response_type<T: JsonSchema>(self) -> Self {
        self.response_format(schema_for!(T).into())
    }

    /// Adds to `tools` one that takes the fields of `A`. The doc comment of `A` describes it.
    #[must_use]
    pub fn tool<A: JsonSchema>(mut self, name: &str) -> Self {
        let mut parameters = schema_for!(A);
        // Models are trained on tools without these.
        parameters.remove("$schema");
        parameters.remove("title");
        let mut function = json!({"name": name});
        if let Some(description) = parameters.remove("description") {
            function["description"] = description;
        }
        function["parameters"] = parameters.into();
        let tool = json!({"type": "function", "function": function});
        self.tools.get_or_insert_default().push(tool);
        self
    }
}

impl ToolCall {
    /// Reads the arguments as a type.
    pub fn parsed<A: DeserializeOwned>(&self) -> Result<A> {
        let arguments = match &self.error {
            Some(error) => Err(error.clone()),
            None => A::deserialize(&self.arguments).map_err(|error| error.to_string()),
        };
        arguments.map_err(|why| Error::Unparsable(format!("the call to {}: {why}", self.name)))
    }
}
