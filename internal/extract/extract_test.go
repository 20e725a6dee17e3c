package extract

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/jpeg"
	"image/png"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

var roomy = Options{TextBytes: 1 << 20, Images: 5}

// archive makes a ZIP file of names and contents in turn.
func archive(parts ...string) []byte {
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	for i := 0; i < len(parts); i += 2 {
		part, _ := w.CreateHeader(&zip.FileHeader{Name: parts[i]})
		_, _ = part.Write([]byte(parts[i+1]))
	}
	w.Close()
	return file.Bytes()
}

const (
	documentXML = `<w:document xmlns:w="w"><w:body>
<w:p><w:pPr><w:pStyle w:val="Heading1"/><w:tabs><w:tab w:pos="1"/></w:tabs></w:pPr><w:r><w:t>Off</w:t></w:r><w:r><w:t>er</w:t></w:r></w:p>
<w:p><w:r><w:t>Lasts </w:t></w:r><w:del><w:r><w:delText>two</w:delText></w:r></w:del><w:ins><w:r><w:t>five</w:t></w:r></w:ins>
<w:r><w:tab/><w:instrText>PAGE</w:instrText><w:t>years</w:t><w:footnoteReference w:id="2"/></w:r></w:p>
<w:p><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr><w:hyperlink r:id="rId9"><w:r><w:t>terms</w:t></w:r></w:hyperlink></w:p>
<w:tbl><w:tr><w:tc><w:p><w:r><w:t>Oak</w:t></w:r></w:p></w:tc><w:tc><w:p/></w:tc><w:tc><w:p><w:r><w:t>9</w:t></w:r></w:p></w:tc></w:tr></w:tbl>
<w:p><mc:Choice><w:t>box</w:t></mc:Choice><mc:Fallback><w:t>box</w:t></mc:Fallback></w:p></w:body></w:document>`
	documentLinks = `<Relationships><Relationship Id="rId9" Type="x/hyperlink" Target="https://a.example/T" TargetMode="External"/>
<Relationship Id="rId1" Type="x/footnotes" Target="footnotes.xml"/></Relationships>`
	footnotesXML = `<w:footnotes><w:footnote w:id="0"><w:p/></w:footnote><w:footnote w:id="2"><w:p><w:t>Indoors.</w:t></w:p></w:footnote></w:footnotes>`

	workbookXML   = `<workbook><sheets><sheet name="Q1" r:id="b"/><sheet name="Old" state="hidden" r:id="a"/></sheets></workbook>`
	workbookLinks = `<Relationships><Relationship Id="a" Type="x/worksheet" Target="worksheets/sheet1.xml"/>
<Relationship Id="b" Type="x/worksheet" Target="/xl/worksheets/Sheet2.xml"/></Relationships>`
	stringsXML = `<sst><si><r><t>Jut</t></r><r><t>land, N</t></r></si><si><t>東京</t><rPh><t>トウキョウ</t></rPh></si></sst>`
	stylesXML  = `<styleSheet><numFmts><numFmt numFmtId="164" formatCode="dd\.mm\.yyyy\ hh:mm"/><numFmt numFmtId="165" formatCode="0.0&quot; days&quot;;[Red]0"/></numFmts>
<cellStyleXfs><xf numFmtId="14"/></cellStyleXfs><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="164"/><xf numFmtId="10"/><xf numFmtId="165"/><xf numFmtId="20"/></cellXfs></styleSheet>`
	sheetXML = `<worksheet><sheetData><row><c r="A1" t="s"><v>0</v></c><c r="C1" t="s"><v>1</v></c><c t="b"><v>1</v></c><c r="XFD1" s="1"/></row><row/>
<row r="1048576"><c r="B9" s="1"><v>46083</v></c><c s="2"><v>46083.5</v></c><c s="3"><v>0.07</v></c><c s="4"><v>3</v></c><c s="5"><v>0.75</v></c>
<c><f>0.1+0.2</f><v>0.30000000000000004</v></c><c><f>SUM(A1:A2)</f></c></row></sheetData></worksheet>`
)

func docx(document string) []byte {
	return archive("word/document.xml", document, "word/_rels/document.xml.rels", documentLinks, "word/footnotes.xml", footnotesXML)
}

func xlsx(sheet, shared, styles string) []byte {
	return archive("xl/workbook.xml", workbookXML, "xl/_rels/workbook.xml.rels", workbookLinks, "xl/sharedStrings.xml", shared,
		"xl/styles.xml", styles, "xl/worksheets/sheet2.xml", sheet,
		"xl/worksheets/sheet1.xml", `<worksheet><row><c t="inlineStr"><is><t>draft</t></is></c></row></worksheet>`)
}

// pdfOf makes a PDF with a page for each content stream. Readers rebuild the table of offsets that it lacks.
func pdfOf(pages ...string) []byte {
	var kids, objects string
	for i, content := range pages {
		kids += fmt.Sprintf("%d 0 R ", 10+2*i)
		objects += fmt.Sprintf("%d 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 100]/Resources<</Font<</F 3 0 R>>>>/Contents %d 0 R>>endobj\n"+
			"%[2]d 0 obj<</Length %d>>stream\n%s\nendstream endobj\n", 10+2*i, 11+2*i, len(content), content)
	}
	return fmt.Appendf(nil, "%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[%s]/Count %d>>endobj\n"+
		"3 0 obj<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>endobj\n%strailer<</Root 1 0 R>>\n%%%%EOF\n", kids, len(pages), objects)
}

const (
	textPage = "BT /F 12 Tf 10 50 Td (Rent is due) Tj ET"
	// scannedPage is black on its left half.
	scannedPage = "q 100 0 0 100 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 00> EI Q"
)

func pngOf(width, height int) []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, width, height)))
	return file.Bytes()
}

func TestReadGoesByContent(t *testing.T) {
	for _, c := range []struct {
		file File
		want string
	}{
		{File{Name: "offer.bin", Data: docx(documentXML)},
			"# Offer\nLasts five\tyears[^2]\n- terms (https://a.example/T)\n| Oak | | 9 |\nbox\n\n[footnotes]\n[^2]: Indoors."},
		{File{Name: "book.pdf", Data: xlsx(sheetXML, stringsXML, stylesXML)},
			"[sheet: Q1]\n\"Jutland, N\",,東京,TRUE\n,2026-03-02,2026-03-02 12:00:00,7%,3,18:00:00,0.3,=SUM(A1:A2)\n[hidden sheet: Old]\ndraft"},
		{File{Name: "notes.docx", Data: []byte("PDF files begin with %PDF-1.4.\r\n")}, "PDF files begin with %PDF-1.4."},
		{File{Name: "export.xls", Data: []byte("<table><tr><td>a<td>b<tr><td>1<td>2</table>")}, "| a | b |\n| 1 | 2 |"},
		{File{Name: "build.log", Data: []byte("\x1b[31mfailed\x1b[0m\n")}, "failed"},
		{File{Name: "export.txt", Data: []byte("Köln\x00\n")}, "Köln"},
		{File{Name: "a.txt", Charset: "koi8-r", Data: []byte("\xc4\xc1")}, "да"},
	} {
		if got, err := Read(t.Context(), c.file, roomy); err != nil || got.Text != c.want || got.Missing != "" {
			t.Errorf("%s: got %+q, %v\nwant %q", c.file.Name, got, err, c.want)
		}
	}
}

const numberingXML = `<numbering><abstractNum abstractNumId="4">
<lvl ilvl="0"><start val="1"/><numFmt val="upperRoman"/><lvlText val="Article %1"/></lvl>
<lvl ilvl="1"><start val="1"/><numFmt val="decimal"/><lvlText val="%1.%2"/></lvl>
<lvl ilvl="2"><start val="1"/><numFmt val="lowerLetter"/><lvlText val="(%3)"/></lvl>
<lvl ilvl="3"><numFmt val="bullet"/><lvlText val="o"/></lvl></abstractNum><num numId="1"><abstractNumId val="4"/></num>
<num numId="2"><abstractNumId val="4"/><lvlOverride ilvl="0"><startOverride val="14"/></lvlOverride></num></numbering>`

func contract(numbering string) []byte {
	item := func(list, level int) string {
		return fmt.Sprintf(`<p><pStyle val="Clause"/><ilvl val="%d"/><numId val="%d"/><t>x</t></p>`, level, list)
	}
	const styled, deleted = `<p><pStyle val="Clause"/><t>x</t></p>`, `<p><pStyle val="Clause"/><del><t>y</t></del></p>`
	return archive("word/numbering.xml", numbering, "word/styles.xml", `<s><style styleId="Clause"><numId val="1"/></style></s>`,
		"word/_rels/document.xml.rels", `<r><Relationship Type="numbering" Target="numbering.xml"/><Relationship Type="styles" Target="styles.xml"/></r>`,
		"word/document.xml", "<d>"+styled+item(1, 1)+item(1, 2)+item(1, 2)+item(1, 3)+item(1, 1)+deleted+styled+item(1, 1)+item(0, 0)+item(2, 0)+item(2, 0)+"</d>")
}

func TestClausesKeepTheirNumbers(t *testing.T) {
	const want = "Article I x|I.1 x|(a) x|(b) x|- x|I.2 x|Article II x|II.1 x|x|Article XIV x|Article XV x"
	if got, err := readOffice(contract(numberingXML), roomy); err != nil || strings.ReplaceAll(got.Text, "\n", "|") != want {
		t.Errorf("got %q, %v", got.Text, err)
	}
}

func TestReadSaysWhyItSkips(t *testing.T) {
	huge := pngOf(1, 1)
	binary.BigEndian.PutUint64(huge[16:], 50000<<32|50000)
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	bomb := func(size uint64) []byte {
		var file bytes.Buffer
		w := zip.NewWriter(&file)
		_, _ = w.CreateRaw(&zip.FileHeader{Name: "word/document.xml", Method: zip.Deflate, UncompressedSize64: size})
		w.Close()
		return file.Bytes()
	}

	// Each copy of a flushed block unpacks to 4 MiB of zeros.
	var block bytes.Buffer
	packer, _ := flate.NewWriter(&block, flate.BestSpeed)
	_, _ = packer.Write(make([]byte, 4<<20))
	_ = packer.Flush()

	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"empty":      {nil, "empty"},
		"blank":      {[]byte("\r\n"), "empty"},
		"program":    {[]byte("\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00"), "its type cannot be read"},
		"sound":      {bytes.Repeat([]byte{3, 0}, 500), "its type cannot be read"},
		"archive":    {archive("a.txt", "a"), "its type cannot be read"},
		"old Word":   {[]byte("\xd0\xcf\x11\xe0\xa1\xb1"), "send it as DOCX"},
		"HEIC":       {[]byte("\x00\x00\x00\x18ftypheic\x00\x00\x00\x00"), "JPEG"},
		"cut DOCX":   {docx(documentXML)[:300], "damaged"},
		"deep DOCX":  {docx(strings.Repeat("<a>", 1000)), "damaged"},
		"bomb":       {bomb(1 << 40), "unpacks to more than 256MiB"},
		"small bomb": {bomb(200 << 20), "400 times its size"},
		"cut PNG":    {pngOf(300, 300)[:60], "damaged"},
		"huge PNG":   {huge, "50000 x 50000"},
		"locked PDF": {bytes.Replace(pdfOf(textPage), []byte("/Root"), fmt.Appendf(nil,
			"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%032d)/U(%032d)>>/ID[(a)(a)]/Root", 1, 2), 1), "password"},
		"PDF bomb":   {pdfOf("\x78\x01" + strings.Repeat(block.String(), 70)), "unpacks to more than 256MiB"},
		"broken PDF": {[]byte("%PDF-1.7\n/Root nothing"), "damaged"},
		"cut PDF":    {pdfOf(textPage)[:200], "damaged"},
		"blank PDF":  {pdfOf("", ""), "blank"},
	} {
		if got, err := Read(t.Context(), File{Data: c.data}, roomy); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got.Text, err, c.want)
		}
	}
}

func TestReadCutsLongText(t *testing.T) {
	for _, data := range [][]byte{
		bytes.Repeat([]byte("é line\n"), 1000),
		docx("<d>" + strings.Repeat("<p><t>é line</t></p>", 1000) + "</d>"),
	} {
		got, err := Read(t.Context(), File{Data: data}, Options{TextBytes: 100})
		if want := strings.Repeat("é line\n", 12); err != nil || got.Text+"\n" != want || !strings.Contains(got.Missing, "only its first") {
			t.Errorf("got %+q, %v", got, err)
		}
	}
}

func TestScannedPagesBecomeImages(t *testing.T) {
	t.Parallel()
	got, err := Read(t.Context(), File{Data: pdfOf(textPage, scannedPage, "", scannedPage)}, Options{TextBytes: 1000, Images: 1})
	if err != nil || len(got.Images) != 1 || !strings.Contains(got.Text, "[page 1]\nRent is due\n\n[page 2: see its image]") ||
		got.Missing != "1 of its 4 pages have no text and were not read" {
		t.Fatalf("got %q, %d images, %q, %v", got.Text, len(got.Images), got.Missing, err)
	}
	page, err := jpeg.Decode(bytes.NewReader(got.Images[0]))
	if err != nil {
		t.Fatal(err)
	}
	left, _, _, _ := page.At(400, 400).RGBA()
	right, _, _, _ := page.At(1200, 400).RGBA()
	if page.Bounds().Size() != image.Pt(1600, 800) || left > 0x1000 || right < 0xf000 {
		t.Errorf("the page is %v, with shades %#x and %#x", page.Bounds(), left, right)
	}
}

func TestWithoutVisionPicturesAndScansAreSkipped(t *testing.T) {
	t.Parallel()
	for _, data := range [][]byte{pngOf(9, 9), pdfOf(scannedPage)} {
		if _, err := Read(t.Context(), File{Data: data}, Options{TextBytes: 100, NoImages: "blind"}); err == nil || !strings.HasSuffix(err.Error(), "blind") {
			t.Errorf("%q: %v", data[:4], err)
		}
	}
}

func TestChildIsHeldToItsCaps(t *testing.T) {
	t.Parallel()
	data := pdfOf(strings.Repeat("q Q ", 100_000) + textPage)
	for _, c := range []struct {
		caps caps
		want string
	}{
		{caps{CPU: time.Minute, PageCPU: time.Minute, MemoryBytes: 32 << 20}, "more than 32MiB of memory"},
		{caps{CPU: time.Millisecond, PageCPU: time.Minute, MemoryBytes: 1 << 30}, "it took too long"},
		{caps{CPU: time.Minute, PageCPU: time.Millisecond, MemoryBytes: 1 << 30}, "it took too long"},
	} {
		_, err := request{Format: formatShortPDF, Size: len(data), Options: roomy, Caps: c.caps}.run(t.Context(), data, &Budget{})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.caps, err, c.want)
		}
	}
}

func TestFilesShareTheirBudget(t *testing.T) {
	options := Options{TextBytes: 100, Images: 1, Budget: &Budget{Left: 50 * time.Millisecond}}
	for _, data := range [][]byte{pdfOf(textPage), pngOf(9, 9)} {
		if _, err := Read(t.Context(), File{Data: data}, options); !errors.Is(err, errOutOfTime) {
			t.Errorf("%q: %v", data[:4], err)
		}
	}
}

func checkText(t *testing.T, content Content) {
	if !utf8.ValidString(content.Text) || strings.Contains(content.Text, "\x00") || len(content.Text) > 4096 {
		t.Errorf("got %q", content.Text)
	}
}

func FuzzDocument(f *testing.F) {
	f.Add(documentXML)
	f.Add(footnotesXML)
	f.Fuzz(func(t *testing.T, document string) {
		content, _ := readOffice(docx(document), Options{TextBytes: 4096})
		checkText(t, content)
	})
}

func FuzzNumbering(f *testing.F) {
	f.Add(numberingXML)
	f.Fuzz(func(t *testing.T, numbering string) {
		content, _ := readOffice(contract(numbering), Options{TextBytes: 4096})
		checkText(t, content)
	})
}

func FuzzWorkbook(f *testing.F) {
	f.Add(sheetXML, stringsXML, stylesXML)
	f.Fuzz(func(t *testing.T, sheet, shared, styles string) {
		content, _ := readOffice(xlsx(sheet, shared, styles), Options{TextBytes: 4096})
		checkText(t, content)
	})
}
