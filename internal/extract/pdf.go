package extract

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"image"
	"image/draw"
	"image/jpeg"
	"io"
	"runtime/debug"
	"strings"
	"time"
	"unicode"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/enums"
	pdferrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"nightmail/internal/charset"
)

const (
	maxPages = 2000
	// shortPages is the most that the interpreter is given.
	shortPages = 20
	// pagePixels is a rendered page's longer side: A4 at 137 dpi, at which small print is legible.
	pagePixels = 1600
	// pdfiumPages of 64 KiB bound PDFium's memory.
	pdfiumPages = 384 << 20 >> 16
)

// readPDF runs in a child, which ends with it; so nothing is closed.
func readPDF(data []byte, options Options, interpret bool, nextPage func()) (Content, error) {
	if interpret && hasBomb(data) {
		return Content{}, errInflated
	}
	instance, err := startPDFium(interpret)
	if err != nil {
		return Content{}, errors.New("the PDF reader could not be started")
	}
	nextPage()
	opened, err := instance.OpenDocument(&requests.OpenDocument{File: &data})
	if errors.Is(err, pdferrors.ErrPassword) {
		return Content{}, errors.New("it has a password")
	} else if err != nil {
		return Content{}, errDamaged
	}
	count, err := instance.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: opened.Document})
	if err != nil || count.PageCount == 0 {
		return Content{}, errDamaged
	}
	if interpret && count.PageCount > shortPages {
		return Content{}, errTooSlow
	}
	return pdf{instance, opened.Document, count.PageCount, interpret}.read(options, nextPage)
}

// hasBomb finds a stream that unpacks past the limit in a fraction of the time and memory that PDFium would
// spend before its caps end it. It follows only streams that begin a hundred times smaller than their content.
func hasBomb(data []byte) bool {
	const sample = 1 << 20
	for {
		var found bool
		if _, data, found = bytes.Cut(data, []byte("stream")); !found {
			return false
		}
		packed := bytes.NewReader(bytes.TrimLeft(data, "\r\n"))
		stream, err := zlib.NewReader(packed)
		if err != nil {
			continue
		}
		if n, _ := io.CopyN(io.Discard, stream, sample); n < sample || len(data)-packed.Len() > sample/100 {
			continue
		}
		if n, _ := io.CopyN(io.Discard, stream, maxInflatedBytes); n == maxInflatedBytes {
			return true
		}
	}
}

// startPDFium gives the WebAssembly module no files, and it has no network.
func startPDFium(interpret bool) (pdfium.Pdfium, error) {
	debug.SetGCPercent(25) // starting makes much garbage
	config := wazero.NewRuntimeConfig()
	if interpret {
		config = wazero.NewRuntimeConfigInterpreter()
	}
	pool, err := webassembly.Init(webassembly.Config{
		MaxTotal: 1, FSConfig: wazero.NewFSConfig(), Stdout: io.Discard, Stderr: io.Discard,
		RuntimeConfig: config.WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling).WithMemoryLimitPages(pdfiumPages),
	})
	if err != nil {
		return nil, err
	}
	return pool.GetInstance(time.Hour)
}

type pdf struct {
	instance pdfium.Pdfium
	document references.FPDF_DOCUMENT
	pages    int
	// interpreted is too slow for rendering.
	interpreted bool
}

func (p pdf) read(options Options, nextPage func()) (Content, error) {
	var text strings.Builder
	var images [][]byte
	page, unread, blank := 0, 0, 0
	for ; page < min(p.pages, maxPages) && text.Len() <= options.TextBytes; page++ {
		nextPage()
		words, scanned := p.text(page)
		if words == "" && !scanned {
			blank++
		}
		label := fmt.Sprintf("[page %d]", page+1)
		if scanned && p.interpreted && options.Images > 0 {
			return Content{}, errTooSlow
		}
		if scanned {
			if image := p.render(page, len(images) < options.Images); image != nil {
				images, label = append(images, image), fmt.Sprintf("[page %d: see its image]", page+1)
			} else {
				unread, label = unread+1, fmt.Sprintf("[page %d: not read]", page+1)
			}
		}
		if p.pages > 1 {
			text.WriteString(label + "\n")
		}
		text.WriteString(words + "\n\n")
	}
	switch {
	case blank == page:
		return Content{}, errors.New("its pages are blank")
	case unread+blank == page && options.Images > 0:
		return Content{}, errDamaged
	case unread+blank == page:
		return Content{}, errors.New("it is a scan without text, and " + options.NoImages)
	}
	content := cut(text.String(), page < p.pages, options)
	content.Images = images
	if unread > 0 && content.Missing == "" {
		content.Missing = fmt.Sprintf("%d of its %d pages have no text and were not read", unread, p.pages)
	}
	return content, nil
}

func (p pdf) page(index int) requests.Page {
	return requests.Page{ByIndex: &requests.PageByIndex{Document: p.document, Index: index}}
}

// text returns a page's text, and whether the page shows something that the text does not tell. A scanner's
// stamp or a page number is too little to count.
func (p pdf) text(index int) (text string, scanned bool) {
	found, err := p.instance.GetPageText(&requests.GetPageText{Page: p.page(index)})
	if err != nil {
		return "", true
	}
	text = strings.TrimSpace(charset.Clean(strings.ReplaceAll(found.Text, "\uFFFE", "")))
	letters := len(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return -1
	}, text))
	return text, letters < 40 && p.hasPicture(index, letters == 0)
}

// hasPicture looks for an image on a page; on one without any text, drawings count too.
func (p pdf) hasPicture(index int, orDrawing bool) bool {
	count, err := p.instance.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: p.page(index)})
	if err != nil || orDrawing {
		return err != nil || count.Count > 0
	}
	for i := range min(count.Count, 100) {
		object, err := p.instance.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: p.page(index), Index: i})
		if err != nil {
			continue
		}
		kind, err := p.instance.FPDFPageObj_GetType(&requests.FPDFPageObj_GetType{PageObject: object.PageObject})
		if err == nil && kind.Type == enums.FPDF_PAGEOBJ_IMAGE {
			return true
		}
	}
	return false
}

func (p pdf) render(index int, wanted bool) []byte {
	if !wanted {
		return nil
	}
	rendered, err := p.instance.RenderPageInPixels(&requests.RenderPageInPixels{Page: p.page(index), Width: pagePixels, Height: pagePixels})
	if err != nil {
		return nil
	}
	defer rendered.Cleanup()
	// A page with transparency is rendered on nothing, and paper is white.
	page := rendered.Result.RenderedImage
	paper := image.NewRGBA(page.Bounds())
	draw.Draw(paper, paper.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(paper, paper.Rect, page, page.Bounds().Min, draw.Over)
	var file bytes.Buffer
	if err := jpeg.Encode(&file, paper, &jpeg.Options{Quality: 90}); err != nil {
		return nil
	}
	return file.Bytes()
}
