//! Times one job of the library, without the reading of its files: `timed JOB FILE...` prints the median seconds.
//! `benchmarks/width.py` runs it. It also shows each job's call from Rust.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Instant;

use homolog::io::{self, Numbers};
use homolog::ndarray::{Array3, ArrayView3};
use homolog::nn::chebnet::{ChebNet, Inputs};
use homolog::nn::gmn::Gmn;
use homolog::spectral::{Coarsening, Laplacian, Weights, chebyshev_filter};
use homolog::vision::{Extractor, Image, MAX_KEYPOINTS, Matcher};
use homolog::{Control, FindOptions, Graph, Index, Method, QapOptions};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn median_seconds<T, E: Error + Send + Sync + 'static>(
    mut work: impl FnMut() -> Result<T, E>,
) -> Outcome<f64> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed().as_secs_f64() < if times.len() < 4 { 2.0 } else { 0.2 } {
        let before = Instant::now();
        std::hint::black_box(work()?);
        times.push(before.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok(times[(times.len() - 1) / 2])
}

fn graphs(path: &Path) -> Outcome<Vec<Graph>> {
    Ok(io::read_collection(path, &Default::default())?.graphs)
}

fn pair(files: &[PathBuf]) -> Outcome<[Graph; 2]> {
    Ok(homolog::read_graph_pair([&files[0], &files[1]], [None; 2], None, &Default::default())?.0)
}

fn time(job: &str, files: &[PathBuf]) -> Outcome<f64> {
    let (control, tables) = (&Control::default(), &io::TableOptions::default());
    match job {
        "assign" => match io::read_matrix(&files[0], tables)?.numbers {
            Numbers::Integer(cost) => {
                median_seconds(|| homolog::assign_scores(&cost, &Default::default(), control))
            }
            other => {
                let cost = other.into_reals();
                median_seconds(|| homolog::assign_scores(&cost, &Default::default(), control))
            }
        },
        "sinkhorn" => {
            let cost = io::read_matrix(&files[0], tables)?.numbers.into_reals();
            median_seconds(|| {
                homolog::sinkhorn_scores(&cost, [None; 2], &Default::default(), control)
            })
        }
        "qap" | "faq" => {
            let method = if job == "faq" { "faq".parse()? } else { Method::default() };
            let (problem, options) =
                (io::read_qaplib(&files[0])?, &QapOptions { method, ..Default::default() });
            median_seconds(|| {
                homolog::qap(&problem.a, &problem.b, Default::default(), options, control)
            })
        }
        "match" => {
            let [a, b] = &pair(files)?;
            median_seconds(|| {
                homolog::match_graphs(a, b, Default::default(), &Default::default(), control)
            })
        }
        "match-points" => {
            let [a, b] = &homolog::read_point_pair([&files[0], &files[1]], tables)?.0;
            median_seconds(|| homolog::match_points(a, b, &Default::default(), control))
        }
        "match-many" => {
            let all = graphs(&files[0])?;
            median_seconds(|| homolog::match_many(&all, &Default::default(), control))
        }
        "find" => {
            let ([pattern, host], all) =
                (&pair(files)?, &FindOptions { limit: None, closest: false, ..Default::default() });
            median_seconds(|| homolog::find(pattern, host, all, control))
        }
        "distance" => {
            let (a, b) = (graphs(&files[0])?, graphs(&files[1])?);
            median_seconds(|| homolog::distances(&a, &b, &Default::default(), control))
        }
        "search" => {
            let (index, queries) = (Index::load(&files[0])?, graphs(&files[1])?);
            median_seconds(|| index.search(&queries, &Default::default(), control))
        }
        "extract" => median_seconds(|| -> io::Result<_> {
            Ok(homolog::extract(
                &Image::read(&files[0])?,
                &Extractor::Sift,
                MAX_KEYPOINTS,
                control,
            )?)
        }),
        "match-images" => {
            let pair = [&io::read_features(&files[0])?, &io::read_features(&files[1])?];
            let matcher = files.get(2).map_or(Ok(Matcher::Auto), |path| Matcher::load(path))?;
            median_seconds(|| homolog::match_features(pair, &matcher, &Default::default(), control))
        }
        "filter" => {
            let graph = &graphs(&files[0])?[0];
            let [x, theta] = [(1, graph.node_count(), 16), (10, 16, 16)].map(Array3::ones);
            median_seconds(|| {
                let operator =
                    Weights::new(graph)?.operator(Laplacian::default(), Some(2.0), control)?;
                chebyshev_filter(&operator, x.view(), theta.view(), control)
            })
        }
        "coarsen" => {
            let graph = &graphs(&files[0])?[0];
            median_seconds(|| Coarsening::new(Weights::new(graph)?, 4, 0, control))
        }
        "gmn" => {
            let (a, b, model) = (graphs(&files[0])?, graphs(&files[1])?, Gmn::load(&files[2])?);
            let pairs: Vec<_> = a.iter().flat_map(|a| b.iter().map(move |b| [a, b])).collect();
            median_seconds(|| model.similarity(&pairs, control))
        }
        "chebnet" => {
            let (model, x) = (ChebNet::load(&files[0])?, io::read_matrix(&files[1], tables)?);
            let x = x.numbers.into_reals();
            let values: Vec<_> = x.values().iter().map(|&value| value as f32).collect();
            let x = ArrayView3::from_shape((x.support().rows, x.support().columns, 1), &values)?;
            median_seconds(|| model.probabilities(Inputs::Signals(x), control))
        }
        _ => Err(format!("{job:?} is not a job").into()),
    }
}

fn main() -> Outcome<()> {
    let mut arguments = std::env::args_os().skip(1);
    let job = arguments.next().ok_or("give a job and its files")?;
    let files: Vec<_> = arguments.map(PathBuf::from).collect();
    // Within the pool, as the command runs, parallel steps start without a hand-over.
    println!("{}", rayon::scope(|_| time(&job.to_string_lossy(), &files))?);
    Ok(())
}
