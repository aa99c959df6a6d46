//! Times one job of the library, without the reading of its files: `timed JOB FILE...` prints the median seconds.
//! `benchmarks/width.py` runs it. It also shows each job's call from Rust.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Instant;

use homolog::io::{self, Numbers};
use homolog::ndarray::{Array2, Array3, Axis};
use homolog::nn::chebnet::{ChebNet, Inputs, Labels};
use homolog::nn::cie::{Cie, Example, Examples};
use homolog::nn::gmn::{Gmn, Supervision};
use homolog::nn::train::TrainOptions;
use homolog::spectral::{Coarsening, Laplacian, Weights, chebyshev_filter};
use homolog::vision::{Backbone, Extractor, Image, MAX_KEYPOINTS, Matcher};
use homolog::{
    Attribute, Control, FindOptions, Graph, Index, Method, Neighbourhood, Points, QapOptions,
};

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
        "index" => median_seconds(|| -> io::Result<_> {
            let library = io::read_collection(&files[0], &Default::default())?;
            let mut index = Index::by_edit_distance(Default::default())?;
            index.add(&library.graphs, None, control)?;
            Ok(index)
        }),
        _ => time_model(job, files, control),
    }
}

/// `train-` jobs end with the number of steps and the size of a batch.
fn training(files: &[PathBuf]) -> Outcome<TrainOptions> {
    let number = |back: usize| files[files.len() - back].to_string_lossy().parse();
    Ok(TrainOptions {
        steps: number(2)?,
        batch_size: number(1)?,
        learning_rate: 1e-4,
        ..Default::default()
    })
}

fn floats(path: &Path) -> Outcome<Array2<f64>> {
    let table = io::read_matrix(path, &Default::default())?.numbers.into_reals();
    Ok(Array2::from_shape_vec(
        (table.support().rows, table.support().columns),
        table.into_values(),
    )?)
}

/// From rows of two coordinates and then features.
fn point_graph(path: &Path) -> Outcome<Graph> {
    let rows = floats(path)?;
    let (places, features) = rows.view().split_at(Axis(1), 2);
    let mut points = Points::new(places)?;
    points.attributes =
        vec![Attribute::numeric("features", features.ncols(), features.iter().copied().collect())];
    Ok(Graph::from_points(&points, Neighbourhood::Delaunay)?)
}

fn time_model(job: &str, files: &[PathBuf], control: &Control) -> Outcome<f64> {
    match job {
        "cie" | "train-cie" => {
            let graphs =
                files[1..5].iter().map(|path| point_graph(path)).collect::<Outcome<Vec<_>>>()?;
            let mut model = Cie::load(&files[0])?;
            if job == "cie" {
                let pairs = [0, 1].map(|k| [&graphs[k], &graphs[k + 2]]);
                return median_seconds(|| model.match_graphs(&pairs, control));
            }
            let pairs: Vec<_> = (0..graphs[0].node_count()).map(|node| [node; 2]).collect();
            let examples = [0, 1].map(|k| Example { graphs: [k, k + 2], pairs: pairs.clone() });
            let (examples, options) = (
                Examples { graphs, training: examples.into(), validation: Vec::new() },
                training(files)?,
            );
            median_seconds(|| model.fit(&examples, &options, control))
        }
        "cie-images" => {
            let (model, list) = (Cie::load(&files[0])?, io::read_annotations(&files[1])?);
            let backbone = Backbone::load(homolog::backbone_of(&model))?;
            median_seconds(|| {
                let images = [&Image::read(&list[0].file)?, &Image::read(&list[1].file)?];
                homolog::match_annotated(
                    &model,
                    &backbone,
                    images,
                    [&list[0].visible().1, &list[1].visible().1],
                    control,
                )
            })
        }
        "train-cie-images" => {
            let options = training(files)?;
            median_seconds(|| {
                homolog::train_cie(&files[0], None, Default::default(), &options, control)
            })
        }
        "train-superglue" => {
            let options = training(files)?;
            median_seconds(|| {
                homolog::train_superglue(
                    &files[0],
                    None,
                    &Extractor::Sift,
                    Default::default(),
                    &options,
                    control,
                )
            })
        }
        "train-gmn" => {
            let (mut model, all, options) =
                (Gmn::load(&files[0])?, graphs(&files[1])?, training(files)?);
            let pairs = Supervision::Pairs((1..all.len()).map(|k| ([0, k], k % 2 == 1)).collect());
            median_seconds(|| model.fit(&all, &pairs, None, &options, control))
        }
        "gmn" => {
            let (a, b, model) = (graphs(&files[0])?, graphs(&files[1])?, Gmn::load(&files[2])?);
            let pairs: Vec<_> = a.iter().flat_map(|a| b.iter().map(move |b| [a, b])).collect();
            median_seconds(|| model.similarity(&pairs, control))
        }
        "chebnet" | "train-chebnet" => {
            let (mut model, x) =
                (ChebNet::load(&files[0])?, floats(&files[1])?.mapv(|value| value as f32));
            let inputs = Inputs::Signals(x.view().insert_axis(Axis(2)));
            if job == "chebnet" {
                return median_seconds(|| model.probabilities(inputs, control));
            }
            let labels = Labels::read((0..x.nrows()).map(|k| Some((k % 10).to_string())).collect());
            let options = training(files)?;
            median_seconds(|| model.fit((inputs, &labels), None, &options, control))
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
