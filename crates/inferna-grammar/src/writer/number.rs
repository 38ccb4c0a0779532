//! Numbers. Each has a bounded count of digits, so that a model cannot write one for ever.

use serde_json::{Value, json};

use super::Writer;
use crate::lark::{Regex, Regexes, Symbol};
use crate::schema::{Shape, types};

/// Before the point, which covers 64 bits; and after it, which tells any two doubles apart.
const WHOLE_DIGITS: usize = 19;
const FRACTION_DIGITS: usize = 17;
/// Up to this many multiples are listed.
const MAX_LISTED: i128 = 200;
/// Multiples of a larger integer need more states than they are worth.
const MAX_DIVISOR: i128 = 4096;
const MAX_MULTIPLE: i128 = 999_999_999_999_999;

/// A bound on a number, in decimal.
#[derive(Clone)]
struct Bound {
    value: f64,
    whole: String,
    fraction: String,
    exclusive: bool,
}

impl Bound {
    /// `outward` is -1 for a minimum and 1 for a maximum.
    fn new(number: &Value, exclusive: bool, outward: f64) -> Option<Self> {
        let value = number.as_f64()?;
        // Digits just inside an exclusive bound would be read as the bound itself.
        let is_moved = exclusive && value != 0.0 && (number.is_f64() || value.abs() < 1e15);
        let (value, text) = match (is_moved, outward < 0.0) {
            (true, true) => (value.next_up(), value.next_up().to_string()),
            (true, false) => (value.next_down(), value.next_down().to_string()),
            _ if number.is_f64() => (value, value.to_string()),
            _ => (value, number.to_string()),
        };
        let digits = text.trim_start_matches('-');
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        Some(Self {
            value,
            whole: whole.into(),
            fraction: fraction.into(),
            exclusive: exclusive && !is_moved,
        })
    }

    /// The unsigned numerals that are above its magnitude, or also equal to it.
    fn above(&self, regexes: &mut Regexes, or_equal: bool) -> Regex {
        let Self {
            whole, fraction, ..
        } = self;
        let larger = |digits: &str| {
            let places = digits.char_indices().filter(|&(_, digit)| digit != '9');
            Vec::from_iter(places.map(|(at, digit)| {
                (
                    at,
                    format!("{}[{}-9]", &digits[..at], digit as u8 - b'0' + 1),
                )
            }))
        };
        let mut options = vec![format!(r"[0-9]{{{},}}(\.[0-9]*)?", whole.len() + 1)];
        options.extend(
            larger(whole)
                .into_iter()
                .map(|(at, lead)| format!(r"{lead}[0-9]{{{}}}(\.[0-9]*)?", whole.len() - at - 1)),
        );
        options.extend(
            larger(fraction)
                .into_iter()
                .map(|(_, lead)| format!(r"{whole}\.{lead}[0-9]*")),
        );
        options.push(match (or_equal, fraction.is_empty()) {
            (true, true) => format!(r"{whole}(\.[0-9]*)?"),
            (true, false) => format!(r"{whole}\.{fraction}[0-9]*"),
            (false, _) => format!(r"{whole}\.{fraction}0*[1-9][0-9]*"),
        });
        regexes.parse(&options.join("|"))
    }

    fn scaled(&self, scale: usize, round: fn(f64) -> f64) -> i128 {
        let scaled = self.value * 10f64.powi(scale as i32);
        let nearest = scaled.round();
        (if self.fraction.len() <= scale && nearest.abs() < 1e15 {
            nearest
        } else {
            round(scaled)
        }) as i128
    }
}

struct Range {
    min: Option<Bound>,
    max: Option<Bound>,
}

impl Range {
    fn of(shape: &Shape) -> Self {
        let tightest = |inclusive, exclusive, outward: f64| {
            let bounds = [(inclusive, false), (exclusive, true)]
                .into_iter()
                .flat_map(|(keyword, exclusive)| {
                    shape
                        .all(keyword)
                        .filter_map(move |number| Bound::new(number, exclusive, outward))
                });
            bounds.min_by(|a, b| {
                (a.value * outward + 0.0)
                    .total_cmp(&(b.value * outward + 0.0))
                    .then(b.exclusive.cmp(&a.exclusive))
            })
        };
        Self {
            min: tightest("minimum", "exclusiveMinimum", -1.0),
            max: tightest("maximum", "exclusiveMaximum", 1.0),
        }
    }

    fn contains(&self, x: f64) -> bool {
        self.min
            .as_ref()
            .is_none_or(|min| x > min.value || (x == min.value && !min.exclusive))
            && self
                .max
                .as_ref()
                .is_none_or(|max| x < max.value || (x == max.value && !max.exclusive))
    }

    /// The first and last multiples of `step` in it, both times ten to the `scale`.
    fn multiples(&self, (step, scale): (i128, usize)) -> (i128, i128) {
        let end = |bound: &Option<Bound>, sign: i128, round| {
            let inside = bound.as_ref().map(|bound| {
                (sign
                    * bound
                        .scaled(scale, round)
                        .clamp(-MAX_MULTIPLE, MAX_MULTIPLE))
                    - i128::from(bound.exclusive)
            });
            sign * inside.unwrap_or(MAX_MULTIPLE).div_euclid(step) * step
        };
        (end(&self.min, -1, f64::ceil), end(&self.max, 1, f64::floor))
    }
}

/// How multiples of a number are enforced.
enum Multiples {
    /// There is no such limit.
    All,
    Listed(Vec<String>),
    /// By a pattern for the end of the whole part, and one for the fraction.
    Ending(String),
    /// By llguidance, from the first to the last.
    Remainder(i128, (i128, i128)),
    Unchecked,
}

/// As an integer and a count of decimal places.
fn decimal(number: f64) -> Option<(i128, usize)> {
    let text = number.to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let digits = [whole, fraction].concat().parse().ok();
    digits
        .filter(|&digits| digits <= MAX_MULTIPLE && fraction.len() <= 15)
        .map(|digits| (digits, fraction.len()))
}

impl Multiples {
    fn of(shape: &Shape, range: &Range) -> Self {
        let Some(divisor) = shape.all("multipleOf").find_map(Value::as_f64) else {
            return Self::All;
        };
        let Some((step, scale)) = decimal(divisor) else {
            return Self::Unchecked;
        };
        let (unit, (first, last)) = (10i128.pow(scale as u32), range.multiples((step, scale)));
        let spell = |scaled: i128| {
            let (sign, whole, fraction) = (
                if scaled < 0 { "-" } else { "" },
                scaled.abs() / unit,
                scaled.abs() % unit,
            );
            let text = format!("{sign}{whole}.{fraction:0scale$}");
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        };
        let between = |first: i128, last: i128| (first..=last).step_by(step as usize).map(spell);
        match () {
            () if step == 1 && scale > 0 => Self::Ending(format!(r"[0-9]+(\.[0-9]{{1,{scale}}})?")),
            () if unit % step == 0 && unit / step <= MAX_LISTED => {
                let fractions = between(step, unit - 1).map(|text| format!("|{}", &text[2..]));
                Self::Ending(format!(r"[0-9]+(\.(0{}))?", String::from_iter(fractions)))
            }
            () if scale == 0 && step == 10i128.pow(step.ilog10()) => {
                Self::Ending(format!("0|[0-9]+0{{{}}}", step.ilog10()))
            }
            () if first.abs().max(last.abs()) > MAX_MULTIPLE - step
                && (last - first) / step <= MAX_LISTED =>
            {
                Self::Unchecked
            }
            () if (last - first) / step <= MAX_LISTED => {
                Self::Listed(between(first, last).collect())
            }
            () if scale == 0 && step <= MAX_DIVISOR => Self::Remainder(step, (first, last)),
            () => Self::Unchecked,
        }
    }
}

impl Writer<'_> {
    /// Whether a listed number is within the other keywords.
    pub(super) fn fits_number(&mut self, shape: &Shape, number: &Value) -> bool {
        let number = number.as_f64().unwrap_or_default();
        let divides = |divisor: f64| {
            ((number / divisor).round() * divisor - number).abs() <= number.abs() * 1e-15
        };
        Range::of(shape).contains(number)
            && shape
                .all("multipleOf")
                .filter_map(Value::as_f64)
                .all(divides)
    }

    /// Those within its bounds, if there are at most `most`.
    pub(super) fn integers(&self, shape: &Shape, most: usize) -> Option<Vec<Value>> {
        let (first, last) = Range::of(shape).multiples((1, 0));
        let is_few = last - first < most as i128 && first.abs().max(last.abs()) < MAX_MULTIPLE;
        is_few.then(|| {
            (first..=last)
                .map(|integer| (integer as i64).into())
                .collect()
        })
    }

    /// The multiples of an integer, where a regular expression would be too large.
    pub(super) fn multiple(&mut self, shape: &Shape) -> Option<Symbol> {
        let (1.., Multiples::Remainder(step, (first, last))) = (
            shape.types & types::INTEGER,
            Multiples::of(shape, &Range::of(shape)),
        ) else {
            return None;
        };
        let mut schema =
            json!({"type": "integer", "multipleOf": step, "minimum": first, "maximum": last});
        schema["x-guidance"] = json!({"whitespace_flexible": false});
        let rule = self.lark.declare();
        self.lark
            .add_with(rule, &[], format!("%json {schema}"), &[]);
        self.lark.overhead += 2000 + 20 * step as u64;
        Some(rule)
    }

    pub(super) fn number(&mut self, shape: &Shape) -> Regex {
        if shape.types & types::NUMBER == 0 {
            return Regex::NO_MATCH;
        }
        let range = Range::of(shape);
        let multiples = Multiples::of(shape, &range);
        let banned = Vec::from_iter(shape.items("except").filter_map(Value::as_f64));
        if matches!(multiples, Multiples::Unchecked)
            || shape.all("multipleOf").count() > 1
            || (matches!(multiples, Multiples::Remainder(..)) && !banned.is_empty())
        {
            self.shapes.loosen(shape.place(), "multipleOf");
        }
        let is_plain = matches!(multiples, Multiples::All) && banned.is_empty();
        let regexes = &mut self.lark.regexes;
        let signs = [
            (1.0, &range.min, &range.max),
            (-1.0, &range.max, &range.min),
        ];
        let signs =
            signs.map(|(sign, near, far)| unsigned(regexes, shape, is_plain, sign, [near, far]));
        let minus = regexes.literal("-");
        let options = [signs[0], regexes.concat(&[minus, signs[1]])];
        let mut limits = vec![regexes.or(&options)];
        match multiples {
            Multiples::Remainder(..) => return Regex::NO_MATCH,
            Multiples::Listed(texts) if texts.is_empty() => return Regex::NO_MATCH,
            Multiples::Listed(texts) => {
                limits.push(regexes.parse(&texts.join("|").replace('.', r"\.")))
            }
            Multiples::Ending(ending) => limits.push(regexes.parse(&format!("-?({ending})"))),
            Multiples::All | Multiples::Unchecked => {}
        }
        let spellings = banned.iter().map(|&number| {
            let (sign, text) = (
                if number == 0.0 { "-?" } else { "" },
                (number + 0.0).to_string(),
            );
            regexes.parse(&format!(
                "{sign}{}{}",
                text.replace('.', r"\."),
                if text.contains('.') { "0*" } else { r"(\.0*)?" }
            ))
        });
        let spellings = Vec::from_iter(spellings);
        let (all, banned) = (regexes.and(&limits), regexes.or(&spellings));
        let number = regexes.except(all, banned);
        match regexes.can_match(number) {
            Some(true) => number,
            Some(false) => Regex::NO_MATCH,
            None => {
                self.shapes.loosen(shape.place(), "bounds");
                self.number(&Shape::of(shape.types))
            }
        }
    }
}

/// The digits that may follow a sign, given the bound nearer to zero on that side and the farther.
fn unsigned(
    regexes: &mut Regexes,
    shape: &Shape,
    is_plain: bool,
    sign: f64,
    [near, far]: [&Option<Bound>; 2],
) -> Regex {
    // A minus is not offered where only zero could follow it.
    if far
        .as_ref()
        .is_some_and(|far| far.value * sign < 0.0 || (far.value == 0.0 && sign < 0.0))
    {
        return Regex::NO_MATCH;
    }
    let near = near
        .as_ref()
        .filter(|near| near.value * sign > 0.0 || (near.value == 0.0 && near.exclusive));
    let has_exponent = is_plain
        && near.is_none_or(|near| near.value == 0.0)
        && far.as_ref().is_none_or(|far| far.value.abs() >= 1e200);
    let digits = WHOLE_DIGITS.max(near.map_or(0, |near| near.whole.len() + 1));
    let far = far.as_ref().filter(|far| far.whole.len() <= digits + 1);
    let digits = digits.max(far.map_or(0, |far| far.whole.len()));
    let places = FRACTION_DIGITS
        + far.filter(|far| far.whole == "0").map_or(0, |far| {
            far.fraction.bytes().take_while(|&b| b == b'0').count()
        });
    let fraction = match shape.types & types::NUMBER {
        types::INTEGER => String::new(),
        types::FRACTION => format!(r"\.[0-9]{{0,{}}}[1-9]", places - 1),
        _ => format!(r"(\.[0-9]{{1,{places}}})?"),
    };
    let mut numerals = regexes.parse(&format!("(0|[1-9][0-9]{{0,{}}}){fraction}", digits - 1));
    // With more digits than a double has, the fraction could be rounded away.
    if shape.types & types::INTEGER == 0 && places + digits == FRACTION_DIGITS + WHOLE_DIGITS {
        let short = regexes.parse("[0-9.]{1,16}");
        numerals = regexes.and(&[numerals, short]);
    }
    if let Some(near) = near {
        let above = near.above(regexes, !near.exclusive);
        numerals = regexes.and(&[numerals, above]);
    }
    if let Some(far) = far {
        let beyond = far.above(regexes, far.exclusive);
        numerals = regexes.except(numerals, beyond);
    }
    if has_exponent && shape.types & types::NUMBER == types::NUMBER {
        let scientific = regexes.parse(&format!("[1-9]{fraction}[eE][+-]?1?[0-9]{{1,2}}"));
        numerals = regexes.or(&[numerals, scientific]);
    }
    numerals
}
