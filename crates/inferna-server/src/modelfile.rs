//! Reads Ollama's Modelfile, as the fields of a request to create a model.

use serde_json::{Map, Value};

/// `from`, `system` and `parameters`. An error says what is wrong, and on which line.
pub(crate) fn parse(source: &str) -> Result<Map<String, Value>, String> {
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut fields, mut parameters) = (Map::new(), Map::new());
    let mut rest = source.trim_start();
    while !rest.is_empty() {
        let before = source.len() - rest.len();
        let fault =
            |why: &str| format!("line {}: {why}", source[..before].matches('\n').count() + 1);
        if rest.starts_with('#') {
            rest = rest
                .split_once('\n')
                .map_or("", |(_, rest)| rest.trim_start());
            continue;
        }
        let instruction = word(&mut rest).to_uppercase();
        let name = if instruction == "PARAMETER" {
            word(&mut rest).to_lowercase()
        } else {
            String::new()
        };
        let text = argument(&mut rest).ok_or_else(|| fault("a quote is not closed"))?;
        match instruction.as_str() {
            "FROM" | "SYSTEM" => drop(fields.insert(instruction.to_lowercase(), text.into())),
            "PARAMETER" if name == "stop" => {
                let stops = parameters.entry(name).or_insert(Value::Array(Vec::new()));
                stops
                    .as_array_mut()
                    .into_iter()
                    .for_each(|stops| stops.push(text.into()));
            }
            "PARAMETER" => {
                let number = || text.parse::<f64>().map_or(text.into(), Value::from);
                parameters.insert(
                    name,
                    serde_json::from_str(text).unwrap_or_else(|_| number()),
                );
            }
            "LICENSE" | "REQUIRES" => {}
            _ => {
                return Err(fault(&format!(
                    "{instruction} is not supported; only FROM, SYSTEM and PARAMETER are"
                )));
            }
        }
        rest = rest.trim_start();
    }
    fields.insert("parameters".into(), parameters.into());
    Ok(fields)
}

fn word<'a>(rest: &mut &'a str) -> &'a str {
    let (word, after) = rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len()));
    *rest = after.trim_start_matches([' ', '\t']);
    word
}

/// The rest of the line, or a text in quotes, which may have several lines.
fn argument<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let ends_a_line = |text: &str| {
        text.split('\n')
            .next()
            .is_some_and(|line| line.trim().is_empty())
    };
    let text;
    (text, *rest) = match ["\"\"\"", "\""]
        .into_iter()
        .find(|quote| rest.starts_with(quote))
    {
        Some(quote) => {
            let inside = &rest[quote.len()..];
            let closes = |at: &usize| inside[*at..].strip_prefix(quote).is_some_and(ends_a_line);
            let end = inside.match_indices('"').map(|(at, _)| at).find(closes)?;
            (&inside[..end], &inside[end + quote.len()..])
        }
        None => rest
            .split_once('\n')
            .map_or((rest.trim(), ""), |(line, rest)| (line.trim(), rest)),
    };
    Some(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_is_read_however_it_was_typed() {
        let source = "\u{feff}# A pirate\r\nfrom  m:1b \r\n\r\nPARAMETER\tTemperature .5\r\nparameter stop \"<a> \"\r\nPARAMETER stop 7\r\nSYSTEM \"\"\"Say\r\n\"arr\"\"\"\"\r\nLICENSE \"\"\"\r\nFROM x\r\n\"\"\"";
        let parameters = json!({"temperature": 0.5, "stop": ["<a> ", "7"]});
        assert_eq!(
            parse(source).map(Value::from),
            Ok(json!({"from": "m:1b", "system": "Say\n\"arr\"", "parameters": parameters}))
        );
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        assert!(
            parse("FROM m\n\nTEMPLATE x")
                .unwrap_err()
                .starts_with("line 3: TEMPLATE")
        );
        assert_eq!(
            parse("FROM m\nSYSTEM \"\"\"a\n").unwrap_err(),
            "line 2: a quote is not closed"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_quoted_text_comes_back_whole(text in "([a é#\n]|FROM |\"a){0,12}") {
            let fields = parse(&format!("SYSTEM \"\"\"{text}\"\"\"\nFROM m")).unwrap();
            prop_assert_eq!((&fields["system"], &fields["from"]), (&json!(text), &json!("m")));
        }

        #[test]
        fn any_text_is_read_or_its_line_is_named(source in "([é#\n\r\t\" ]|FROM|PARAMETER|stop){0,12}") {
            prop_assert!(parse(&source).err().is_none_or(|fault| fault.starts_with("line ")));
        }
    }
}
