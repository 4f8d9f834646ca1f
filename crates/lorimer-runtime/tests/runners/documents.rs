//! Files of each kind, written here part by part.

use std::io::{Cursor, Write};

use lorimer_runtime::documents::as_text;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

fn archive(parts: &[(&str, String)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Each link is a kind and a target, and their ids count from `r0`.
fn links(links: &[(&str, &str)]) -> String {
    let base = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let each = links.iter().enumerate().map(|(id, (kind, target))| {
        format!(r#"<Relationship Id="r{id}" Type="{base}/{kind}" Target="{target}"/>"#)
    });
    format!("<Relationships>{}</Relationships>", each.collect::<String>())
}

fn paragraph(text: &str) -> String {
    format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>")
}

fn docx(body: &str) -> Vec<u8> {
    archive(&[
        ("_rels/.rels", links(&[("officeDocument", "word/document.xml")])),
        ("word/document.xml", format!("<w:document>{body}</w:document>")),
        ("word/_rels/document.xml.rels", links(&[("footer", "footer1.xml")])),
        ("word/footer1.xml", paragraph("Draft")),
    ])
}

fn xlsx(first: &str, second: &str) -> Vec<u8> {
    let sheets = r#"<sheet name="Data" r:id="r0"/><sheet name="Sum" state="hidden" r:id="r1"/>"#;
    let sheet = |rows| format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
    archive(&[
        ("_rels/.rels", links(&[("officeDocument", "xl/workbook.xml")])),
        (
            "xl/workbook.xml",
            format!(
                r#"<workbook xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"><sheets>{sheets}</sheets></workbook>"#
            ),
        ),
        (
            "xl/_rels/workbook.xml.rels",
            links(&[("worksheet", "worksheets/a.xml"), ("worksheet", "worksheets/b.xml")]),
        ),
        ("xl/worksheets/a.xml", sheet(first)),
        ("xl/worksheets/b.xml", sheet(second)),
    ])
}

/// One page that draws `content`, with a form `/X` that draws itself.
fn pdf(content: &str) -> Vec<u8> {
    let stream =
        |more: &str, text: &str| format!("<<{more}/Length {}>>\nstream\n{text}\nendstream", text.len());
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        "<</Type/Pages/Kids[3 0 R]/Count 1/Resources<</Font<</F 5 0 R>>/XObject<</X 6 0 R>>>>>>".to_owned(),
        "<</Type/Page/Parent 2 0 R/Contents 4 0 R>>".to_owned(),
        stream("", content),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>".to_owned(),
        stream("/Subtype/Form", "BT /F 9 Tf (again) Tj ET /X Do"),
    ];
    let objects: String =
        objects.iter().zip(1..).map(|(it, id)| format!("{id} 0 obj\n{it}\nendobj\n")).collect();
    format!("%PDF-1.4\n{objects}trailer\n<</Root 1 0 R/Size 7>>\n%%EOF\n").into_bytes()
}

#[test]
fn text_reads_alike_in_any_usual_encoding() {
    let text = "Grüße aus Köln, schöne Straße\nzwei";
    let utf16: Vec<u8> = text.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin = encoding_rs::WINDOWS_1252.encode(text).0.into_owned();
    for bytes in [format!("\u{feff}{text}").into_bytes(), [&[0xff, 0xfe][..], &utf16].concat(), latin] {
        assert_eq!(as_text("a.txt", &bytes, 100), text);
    }
    for (encoding, text) in [
        (encoding_rs::SHIFT_JIS, "請求書の合計は三万円です。ありがとうございました。"),
        (encoding_rs::WINDOWS_1251, "Итоговая сумма счёта составляет триста рублей."),
    ] {
        assert_eq!(as_text("a.txt", &encoding.encode(text).0, 100), text);
    }
    assert_eq!(as_text("a.txt", b"\xc3\xa9\xc3\xa9\xc3\xa9 \xc3", 100), "ééé \u{fffd}");
}

#[test]
fn a_word_file_keeps_its_headings_tables_and_footer() {
    let heading = r#"<w:p><w:pPr><w:pStyle w:val="Heading2"/><w:tabs><w:tab/></w:tabs></w:pPr><w:t>Q&amp;A &#233;</w:t></w:p>"#;
    let row = |a, b| format!("<w:tr><w:tc>{}</w:tc><w:tc>{}</w:tc></w:tr>", paragraph(a), paragraph(b));
    let body = format!(
        "{heading}<w:tbl>{}{}</w:tbl><w:delText>gone</w:delText>",
        row("Item", "Cost"),
        row("Tea", "3")
    );
    assert_eq!(as_text("a.docx", &docx(&body), 500), "## Q&A é\nItem | Cost | \nTea | 3 | \n[footer]\nDraft");
}

#[test]
fn slides_come_in_their_order_with_their_notes() {
    let file = archive(&[
        ("_rels/.rels", links(&[("officeDocument", "/ppt/presentation.xml")])),
        ("ppt/presentation.xml", r#"<p:sldId id="7" r:id="r1"/><p:sldId r:id="r0" id="8"/>"#.into()),
        ("ppt/_rels/presentation.xml.rels", links(&[("slide", "slides/1.xml"), ("slide", "slides/2.xml")])),
        ("ppt/slides/1.xml", paragraph("Thanks")),
        ("ppt/slides/2.xml", paragraph("Welcome")),
        ("ppt/slides/_rels/2.xml.rels", links(&[("notesSlide", "../notes/1.xml")])),
        ("ppt/notes/1.xml", paragraph("Smile")),
    ]);
    assert_eq!(as_text("a.pptx", &file, 500), "[Slide 1]\nWelcome\n[notes]\nSmile\n[Slide 2]\nThanks");
}

#[test]
fn a_workbook_shows_formulas_and_a_long_sheet_leaves_room_for_the_next() {
    let sums = r#"<row r="1"><c r="A1"><f>1+2</f><v>3</v></c><c r="AB1"><f>A1*2</f></c></row>
        <row r="1048576"><c r="XFD1048576"><v>9</v></c></row>"#;
    let long: String =
        (1..500).map(|n| format!(r#"<row r="{n}"><c r="A{n}"><v>{n}</v></c></row>"#)).collect();
    let text = as_text("a.xlsx", &xlsx(&long, sums), 400);
    let end = "[... the rest of this sheet is left out ...]\n[Sheet \"Sum\", hidden]\n\
               A1: 3 (=1+2) | AB1: =A1*2 (not calculated)\nXFD1048576: 9";
    assert!(text.starts_with("[Sheet \"Data\"]\nA1: 1\nA2: 2\n") && text.ends_with(end), "{text}");
}

#[test]
fn a_pdf_has_lines_and_words_and_a_form_cannot_draw_itself_for_ever() {
    let lines = "BT /F 9 Tf 9 90 Td [(T)80(otal)-300(due)] TJ 50 0 Td (\\20012) Tj 0 -9 Td (Thanks) Tj ET";
    assert_eq!(as_text("a.pdf", &pdf(lines), 500), "[Page 1 of 1]\nTotal due €12\nThanks");
    let cells = "BT /F 9 Tf 9 9 Td (4) Tj 5 0 Td (2) Tj 40 0 Td (5) Tj ET";
    assert_eq!(as_text("a.pdf", &pdf(cells), 500), "[Page 1 of 1]\n42 5");
    assert_eq!(as_text("a.pdf", &pdf("/X Do"), 500).matches("again").count(), 4);
    assert!(as_text("a.pdf", &pdf(""), 500).ends_with("[No text: it may be a picture]"));
}

#[test]
fn what_cannot_be_shown_is_described_and_what_is_long_is_marked() {
    let mut bomb = docx("");
    // The directory at the end states each part's size, 22 bytes before its name.
    let name = bomb.windows(17).rposition(|it| it == b"word/document.xml").unwrap();
    bomb[name - 22..name - 18].copy_from_slice(&(1u32 << 30).to_le_bytes());
    for (name, bytes, says) in [
        ("a", Vec::new(), "[An empty file.]"),
        ("a.png", b"\x89PNG\r\n".to_vec(), "[A PNG image of 6 bytes"),
        ("a.bin", (0..=255).collect(), "[A binary file of 256 bytes"),
        ("a.PDF", b"# Report".to_vec(), "[Not a real .pdf file, so it would not open as one.]\n# Report"),
        ("a.pdf", b"%PDF-1.7 and no more".to_vec(), "cannot be read"),
        ("a.zip", archive(&[("in/a.txt", "12345".into())]), "in/a.txt (5 bytes)"),
        ("a.docx", bomb, "unpacks to more than 256 MiB"),
        ("a.docx", docx(&paragraph("word").repeat(9000)), "[... the rest is left out ...]"),
        ("a.txt", vec![b'a'; 9000], "[... 8800 characters left out ...]"),
    ] {
        let text = as_text(name, &bytes, 200);
        assert!(text.contains(says) && text.len() < 300, "{name}: {text}");
    }
}

#[test]
fn a_damaged_document_always_gives_some_bounded_text() {
    let mut random = fastrand::Rng::with_seed(5);
    let cells = r#"<row r="1"><c r="A1"><v>3</v></c></row>"#;
    for whole in [docx(&paragraph("a")), xlsx(cells, cells), pdf("BT /F 9 Tf (a) Tj ET /X Do")] {
        for _ in 0..100 {
            let mut bytes = whole.clone();
            (0..3).for_each(|_| bytes[random.usize(5..whole.len())] = random.u8(..));
            assert!((1..600).contains(&as_text("a", &bytes, 200).len()));
        }
    }
}
