//! Prints the line of the input that is nearest in meaning to a query: `search QUERY < FILE`.

use inferna::embedding::{DEFAULT_MODEL, EmbedOptions, Embedder, TextKind};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let query = std::env::args()
        .nth(1)
        .ok_or("usage: search QUERY < FILE")?;
    let mut lines = std::io::stdin().lines().collect::<Result<Vec<_>, _>>()?;
    lines.retain(|line| !line.trim().is_empty());

    let embedder = Embedder::load(DEFAULT_MODEL)?;
    let query = embedder.embed(&query, &EmbedOptions::new().kind(TextKind::Query))?;
    let vectors = embedder.embed_batch(&lines, &EmbedOptions::new())?;
    // The vectors have a length of 1, so this is their cosine.
    let cosine = |vector: &Vec<f32>| vector.iter().zip(&query).map(|(a, b)| a * b).sum::<f32>();
    let scored = vectors.iter().map(cosine).zip(&lines);
    let (_, best) = scored
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .ok_or("no lines")?;
    println!("{best}");
    Ok(())
}
