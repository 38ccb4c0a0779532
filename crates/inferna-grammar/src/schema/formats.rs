//! The values of `format` that are enforced. Any other is an annotation.

/// Text that has the format. It leaves out rare forms that parsers differ on, such as leap seconds.
pub(crate) fn pattern_of(format: &str) -> Option<String> {
    const HEX: &str = "[0-9a-fA-F]";
    const BYTE: &str = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
    const LABEL: &str = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
    const TIME: &str = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])";
    const FOURTH: &str = "(0[48]|[2468][048]|[13579][26])";
    const YEAR: &str = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])";
    const DAY: &str =
        "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
    let date = || format!("({YEAR}-{DAY}|([0-9][0-9]{FOURTH}|{FOURTH}00)-02-29)");
    let base64 = |signs: &str| {
        let digit = format!("[A-Za-z0-9{signs}]");
        format!("({digit}{{4}})*({digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?")
    };
    Some(match format {
        "date" => date(),
        "time" => TIME.into(),
        "date-time" => format!("{}T{TIME}", date()),
        "duration" => {
            let time = "T(#H(#M(#S)?)?|#M(#S)?|#S)";
            format!("P((#Y(#M(#D)?)?|#M(#D)?|#D)({time})?|{time}|#W)").replace('#', "[0-9]{1,6}")
        }
        "email" => {
            let atom = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
            format!(r"{atom}(\.{atom})*@({LABEL}\.)+[a-zA-Z]{{2,24}}")
        }
        "hostname" => format!(r"({LABEL}\.)*{LABEL}"),
        "ipv4" => format!(r"({BYTE}\.){{3}}{BYTE}"),
        "ipv6" => {
            let groups = |least: usize, most: usize| {
                format!("{HEX}{{1,4}}(:{HEX}{{1,4}}){{{},{}}}", least - 1, most - 1)
            };
            let shortened = (0..=7).map(|before| {
                let lead = if before == 0 {
                    String::new()
                } else {
                    groups(before, before)
                };
                let tail = if before == 7 {
                    String::new()
                } else {
                    format!("({})?", groups(1, 7 - before))
                };
                format!("|{lead}::{tail}")
            });
            groups(8, 8) + &String::from_iter(shortened)
        }
        "uri" => {
            let of = |signs: &str| format!("([a-zA-Z0-9._~!$&'()*+,;={signs}-]|%{HEX}{{2}})");
            let (name, user, part, query) = (of(""), of(":"), of(":@"), of(":@/?"));
            let path =
                format!("//({user}*@)?{name}*(:[0-9]{{1,5}})?(/{part}*)*|/?{part}+(/{part}*)*");
            format!(r"[a-zA-Z][a-zA-Z0-9+.-]*:({path})(\?{query}*)?(#{query}*)?")
        }
        "uuid" => format!("{HEX}{{8}}(-{HEX}{{4}}){{3}}-{HEX}{{12}}"),
        "uuid1" | "uuid3" | "uuid4" | "uuid5" | "uuid6" | "uuid7" | "uuid8" => {
            format!(
                "{HEX}{{8}}-{HEX}{{4}}-{}{HEX}{{3}}-[89abAB]{HEX}{{3}}-{HEX}{{12}}",
                &format[4..]
            )
        }
        "base64" => base64("+/"),
        "base64url" => base64("_-"),
        _ => return None,
    })
}
