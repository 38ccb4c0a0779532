//! Writes `inferna.h`.

use crate::Code;
use crate::api::CALLS;
use crate::call::Call;

pub(crate) const ABI_VERSION: u32 = match u32::from_str_radix(env!("INFERNA_ABI_VERSION"), 10) {
    Ok(version) => version,
    Err(_) => panic!("build.rs sets a number"),
};
const WIDTH: usize = 100;

pub(crate) fn text() -> String {
    let code = |code: &Code| {
        let Code { number, doc, .. } = code;
        let name = code.name.to_uppercase();
        format!("    ///{doc}\n    INFERNA_ERROR_{name} = {number},\n")
    };
    let codes: String = Code::ALL.iter().map(code).collect();
    let calls: String = CALLS.iter().map(declaration).collect();
    include_str!("header.in")
        .replace("@ABI_VERSION@", &ABI_VERSION.to_string())
        .replace("@CODES@\n", &codes)
        .replace("@CALLS@\n", &calls)
}

fn declaration(call: &Call) -> String {
    let given = call.parameters.iter();
    let given = given.map(|(kind, name)| format!("{kind} {name}").replace("* ", "*"));
    let result = call.result.map(|kind| format!("{kind} *result"));
    let parameters = Vec::from_iter(given.chain(result));
    let start = format!("inferna_error *inferna_{}(", call.name);
    let mut function = format!("{start}{});", parameters.join(", "));
    if function.len() > WIDTH {
        function = format!("{start}\n    {});", parameters.join(",\n    "));
    }
    let doc: String = call.doc.iter().map(|line| format!("///{line}\n")).collect();
    format!("{doc}{function}\n\n")
}
