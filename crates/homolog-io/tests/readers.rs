//! Files as people save them give the clean file's result, or a message with the cause.

use std::path::Path;

use homolog_core::Graph;
use homolog_io::{
    Names, Result, TableOptions, pairs_csv, read_graph, read_matrix, read_points, read_qaplib,
    read_seeds,
};
use proptest::prelude::*;

fn read<T>(
    name: &str,
    content: impl AsRef<[u8]>,
    reader: impl Fn(&Path, &TableOptions) -> Result<T>,
) -> Result<T, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    reader(&folder.path().join(name), &TableOptions::default()).map_err(|error| error.to_string())
}

fn graph(content: impl AsRef<[u8]>) -> Result<Graph, String> {
    read("edges.csv", content, |path, options| {
        Ok(read_graph(path, None, options)?.parts.build()?)
    })
}

#[test]
fn forms_of_one_edge_list_are_one_graph() {
    let clean = graph("source,target,weight\n007,7,1.5\n7,β,2\nβ,x,3\n").unwrap();
    assert_eq!((clean.names().unwrap().join(" "), clean.weight(0)), ("007 7 β x".into(), 1.5));
    for form in [
        "007,7,1.5\n7,β,2\nβ,x,3",
        "\u{feff}SOURCE;Target;Weight\r\n007;7;1,5\r\n;;\r\n7;β;2\r\nβ;x;3\r\n",
        "My network,,\n\nfrom,to,synapses\n007, \"7\", 1.5\n7,β,2,\nβ,x,3\n",
        "# a comment, with a comma\n007\t7\t1.5\r7\tβ\t2\r% another\rβ\tx\t3\r",
        "Edges of the second sample\nnode1 node2 weight\n  007   7 1.5\n7\tβ 2\nβ x 3\n",
        "weight,target,source\n1.5,7,007\n2,β,7\n3,x,β\n",
        ",sender,receiver,messages\n0,007,7,1.5\n1,7,β,2\n2,β,x,3\n",
        "#source|target|weight\n007|7|1.5\n7|β|2\nβ|x|3\n",
    ] {
        assert_eq!(graph(form).as_ref(), Ok(&clean), "{form:?}");
    }
    let utf16 = "\u{feff}007\t7\t1.5\n7\tβ\t2\nβ\tx\t3".encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(graph(utf16.collect::<Vec<_>>()), Ok(clean));
}

#[test]
fn a_first_edge_is_not_taken_for_a_header() {
    for (content, edges) in [
        ("a,b\nc,d\n", 2),
        ("node1,node2\nnode3,node4\n", 2),
        ("start,end\nend,exit\n", 2),
        ("1 2\n3 4\n", 2),
        ("u,v\nv,w\n", 2),
        ("protein_a,protein_b\nTP53,EGFR\n", 1),
        ("#a,#b\n#b,#c\n", 2),
    ] {
        assert_eq!(graph(content).map(|graph| graph.edge_count()), Ok(edges), "{content:?}");
    }
}

#[test]
fn only_contradicting_weights_make_a_list_directed() {
    for (content, directed, edges) in
        [("a,b\nb,a\n", false, 1), ("a,b,2\nb,a,2\n", false, 1), ("a,b,2\nb,a,3\n", true, 2)]
    {
        assert_eq!(
            graph(content).map(|graph| (graph.is_directed(), graph.edge_count())),
            Ok((directed, edges))
        );
    }
    assert_eq!(
        graph("a,b,2\na,b,3\n").map(|graph| (graph.weight(0), graph.repeated_edges())),
        Ok((5.0, 1))
    );
}

#[test]
fn a_square_of_numbers_is_an_adjacency_table() {
    let ring = graph("0,1,0,1\n1,0,1,0\n0,1,0,1\n1,0,1,0\n").unwrap();
    assert_eq!((ring.node_count(), ring.edge_count(), ring.is_directed()), (4, 4, false));
    let path = graph(",A,B,C\nA,0,1,0\nB,1,0,1\nC,0,1,0\n").unwrap();
    assert_eq!((path.names().unwrap().concat(), path.edge_count()), ("ABC".into(), 2));
    assert_eq!(graph(",a,b,c\nA,0,1,0\nB,1,0,1\nC,0,1,0\n"), Ok(path));
}

#[test]
fn faults_are_named_with_their_line() {
    for (content, message) in [
        ("a,b\n\nc\nd,e\n", "line 3: column 2 is missing"),
        ("c\na,b\nd,e\n", "line 1: column 2 is missing"),
        ("a,b\nb,c,d\nd,e\n", "line 2: 3 cells"),
        ("source,target,weight\na,b,1\nb,c,NaN\n", "line 3: weight is \"NaN\""),
        ("a,b,one\nb,c,2\nc,a,3\n", "line 1: column 3 is \"one\""),
        ("a,b\n\"b,c\nc,d\n", "line 2: a quote is not closed"),
        ("a,b,\"1,234\"\nb,c,5\n", "thousands"),
        ("a b 1,5\nb c 2,5\n", "--delimiter"),
        ("a,b\n#b,c\n", "comment or a name"),
        ("0,1,0,1\n1,0,1,0\n0,1,0,1\n", "no header"),
        (",a,b,c,note\na,0,1,0,x\nb,1,0,1,y\nc,0,1,0,z\n", "adjacency table"),
        (",a,b,c\nx,0,1,0\ny,1,0,1\nz,0,1,0\n", "adjacency table"),
        ("source,target,weight\na,,1.5\nb,,2\n", "only one column besides \"weight\""),
    ] {
        let found = graph(content).err().unwrap_or_default();
        assert!(found.contains(message), "{content:?} gave {found:?}");
    }
    assert!(graph(b"a,\xe9\n").unwrap_err().contains("UTF-8"));
}

#[test]
fn points_have_names_axes_and_attributes() {
    let points = read("p.csv", "Type;Y;X;Name\na;1,5;2;p\na;3;4;q\n", read_points).unwrap();
    assert_eq!((points.point(0), points.attributes[0].name.as_str()), (&[2.0, 1.5][..], "type"));
    assert_eq!(points.names.unwrap(), ["p", "q"]);
    assert_eq!(read("p.txt", "1 2 3\n4 5 6\n", read_points).unwrap().point(1), [4.0, 5.0, 6.0]);
}

#[test]
fn costs_come_as_a_grid_or_a_list() {
    for content in [
        ",x,y\na,1,inf\nb,3,4\n",
        "x,y,who\n1,inf,a\n3,4,b\n",
        "left,right,cost\na,x,1\nb,x,3\nb,y,4\n",
    ] {
        let matrix = read("c.csv", content, read_matrix).unwrap();
        assert_eq!([matrix.names[0].get(1), matrix.names[1].get(1)], ["b", "y"]);
        let finite = matrix
            .numbers
            .into_reals()
            .entries()
            .filter(|entry| entry.2.is_finite())
            .collect::<Vec<_>>();
        assert_eq!(finite, [(0, 0, 1.0), (1, 0, 3.0), (1, 1, 4.0)]);
    }
}

#[test]
fn a_qaplib_file_must_hold_what_its_size_says() {
    let second =
        |content| read("q.dat", content, |path, _| Ok(read_qaplib(path)?.b.values().to_vec()));
    for content in ["2\n\n0 1\n1 0\n\n0 5 6 0", "2 11\n0 1 1 0\n0 5\n6 0\n"] {
        assert_eq!(second(content), Ok(vec![0.0, 5.0, 6.0, 0.0]));
    }
    for content in ["2\n0 1 1 0 0 5 6", "1000000000000\n1 2"] {
        assert!(second(content).unwrap_err().contains("complete"));
    }
}

#[test]
fn written_names_stay_text_and_read_back() {
    let given = ["=1+1", "@x", "-3", "'=y", "a,\"b\"", "#c", "# d"].map(String::from);
    let pairs: Vec<[&str; 2]> = given.iter().map(|name| [name.as_str(); 2]).collect();
    let (content, guarded) = pairs_csv(&pairs, None, None).unwrap();
    assert!(content.starts_with(b"left,right\n'=1+1,'=1+1\n") && guarded == 6);
    let seeds = read("s.csv", content, |path, options| {
        read_seeds(path, &[Names::new(&given), Names::new(&given)], options)
    });
    assert_eq!(seeds, Ok((0..7).map(|k| [k, k]).collect()));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: proptest::test_runner::RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_gives_a_result_or_names_the_file(cells in prop::collection::vec(prop::sample::select(&["a", "é", "0", "1", "2.5", ",", ",", ";", " ", "\n", "\n", "\"", "#", "left", "right", "id", "x", "source", "-"][..]), 0..24)) {
        let content = cells.concat();
        let names = [Names::or_indices(None, 2), Names::or_indices(None, 2)];
        for error in [
            read("f.csv", &content, |path, options| read_graph(path, None, options)).err(),
            read("f.csv", &content, |path, options| read_graph(path, Some(path), options)).err(),
            read("f.csv", &content, read_points).err(),
            read("f.csv", &content, read_matrix).err(),
            read("f.csv", &content, |path, options| read_seeds(path, &names, options)).err(),
            read("f.dat", &content, |path, _| read_qaplib(path)).err(),
            read("f.npy", &content, read_matrix).err(),
        ] {
            prop_assert!(error.is_none_or(|message| message.contains("f.")));
        }
    }
}
