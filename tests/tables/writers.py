"""Writers of the same fibres in each format, in the layouts of the programs that produce them."""

import base64
import gzip
import zlib
from io import BytesIO

import numpy as np
from openpyxl import Workbook

PIXEL = 0.004  # um


def create_fibres(seed=0, count=6, size=(1, 1, 2)):
    """Return random walks of 2 to 6 points in um, each as a (point, 3) array."""
    rng = np.random.default_rng(seed)
    starts = rng.uniform(0, size, (count, 3))
    return [start + np.cumsum(rng.normal(0, 0.2, (rng.integers(2, 7), 3)), axis=0) for start in starts]


def format_rows(rows, separator=" "):
    return "".join(separator.join(map(repr, row)) + "\n" for row in rows)


def list_points(fibres, unit):
    """Return rows of fibre index, point index, x, y and z."""
    return [
        [index, rank, *point]
        for index, fibre in enumerate(fibres)
        for rank, point in enumerate((fibre / unit).tolist())
    ]


def write_csv(fibres):
    rows = [[row[0], *row[2:]] for row in list_points(fibres, 1e-3)]
    return ("id,x (nm),y (nm),z (nm)\n" + format_rows(rows, ",")).encode()


def write_npy(fibres):
    output = BytesIO()
    np.save(output, np.delete(list_points(fibres, 1), 1, axis=1))
    return output.getvalue()


def write_workbook(sheets):
    workbook, output = Workbook(write_only=True), BytesIO()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(output)
    return output.getvalue()


def write_xlsx(fibres):
    rows = [[f"Fiber #{row[0]}", *row[2:]] for row in list_points(fibres, 1e-3)]
    header = ["Fiber", "X (nm)", "Y (nm)", "Z (nm)"]
    return write_workbook({"Notes": [["From tomogram 3"]], "Data": [["Tracing"], [], header, *rows]})


def write_amira(fibres, vertices=None, edges=None, unit="Å"):
    if vertices is None:
        vertices, edges = np.vstack([fibre[[0, -1]] for fibre in fibres]), np.arange(2 * len(fibres))
    points = np.vstack(fibres) / 1e-4
    return (
        f"# AmiraMesh 3D ASCII 3.0\n\n\ndefine VERTEX {len(vertices)}\ndefine EDGE {len(fibres)}\n"
        f'define POINT {len(points)}\n\nParameters {{\n    History {{\n        State "a \\"}}\\" b\0\n'
        'second line"\n        Units {\n            Coordinates "mm"\n        }\n    }\n'
        f'    Units {{\n        Coordinates "{unit}"\n    }}\n    ContentType "HxSpatialGraph"\n}}\n\n'
        "VERTEX { float[3] VertexCoordinates } @1\nEDGE { int[2] EdgeConnectivity } @2\n"
        "EDGE { int NumEdgePoints } @9\nPOINT { float thickness } @10\n"
        "POINT { float[3] EdgePointCoordinates } @11\n\n# Data section follows\n"
        f"@1\n{format_rows((np.array(vertices) / 1e-4).tolist())}\n"
        f"@2\n{format_rows(np.reshape(edges, (-1, 2)).tolist())}\n"
        f"@9\n{format_rows([len(fibre)] for fibre in fibres)}\n"
        f"@10\n{format_rows([np.nan] for _ in points)}\n@11\n{format_rows(points.tolist())}\n"
    ).encode("latin-1")


def build_amira_sheets(fibres):
    points, axes = list_points(fibres, 1e-3), ["X Coord", "Y Coord", "Z Coord"]
    nodes = np.vstack([fibre[[0, -1]] for fibre in fibres]) / 1e-3
    point_ids = np.split(10 + np.arange(len(points)), np.cumsum(list(map(len, fibres)))[:-1])
    return {
        "Nodes": [["Node ID", *axes], *([index, *node] for index, node in enumerate(nodes.tolist()))],
        "Points": [
            ["Point ID", "thickness", *axes],
            *reversed([[10 + index, 0.5, *row[2:]] for index, row in enumerate(points)]),
        ],
        "Segments": [
            ["Segment ID", "Node ID #1", "Node ID #2", "Point IDs"],
            *([n, 2 * n, 2 * n + 1, ",".join(map(str, ids))] for n, ids in enumerate(point_ids)),
        ],
    }


def write_amira_xml(fibres):
    def format_cell(cell):
        return f'<Cell><Data ss:Type="{"String" if isinstance(cell, str) else "Number"}">{cell}</Data></Cell>'

    text = '<?xml version="1.0" encoding="System"?>\n<?mso-application progid="Excel.Sheet"?>\n'
    namespace = "urn:schemas-microsoft-com:office:spreadsheet"
    text += f'<Workbook xmlns="{namespace}" xmlns:ss="{namespace}">\n'
    for name, rows in build_amira_sheets(fibres).items():
        body = "".join(f"<Row>{''.join(map(format_cell, row))}</Row>\n" for row in rows)
        text += f'<Worksheet ss:Name="{name}"><Table>\n{body}</Table></Worksheet>\n'
    return (text + "</Workbook>\n").encode()


def write_imod(fibres):
    rows = [[1 + row[0] // 2, 1 + 3 * (row[0] % 2), *row[2:]] for row in list_points(fibres, PIXEL)]
    return "".join(f"  {line}" for line in format_rows(rows, "   ").splitlines(keepends=True)).encode()


def format_snakes(fibres, intensities):
    return "".join(
        "#1\n"
        + format_rows([[index + 5, *row[1:], *intensities] for row in list_points([fibre], PIXEL)], "  ")
        for index, fibre in enumerate(fibres)
    )


SOAX_PARAMETERS = "image\tC:/data/cell 3.tif\nridge-threshold\t0.02\ndamp-z\tfalse\n"


def write_soax(fibres):
    header = "\ns     p     x     y     z  fg_int  bg_int\n"
    return (SOAX_PARAMETERS + header + format_snakes(fibres, [900, 100]) + "[30, 25, 90]\n").encode()


def write_tsoax(fibres):
    frames = [format_snakes([fibres[0] + 1], [900]), format_snakes(fibres, [900])]
    body = "".join(f"{snakes}[30, 25, 9]\n$frame {index}\n" for index, snakes in enumerate(frames))
    return f"{SOAX_PARAMETERS}dimension\t3\n{body}Tracks\n5 5\n0 6\n".encode()


def write_medyan(fibres):
    text = "0 0 0 0 0 0 0\n\n"
    for step, snapshot in enumerate([fibres[:1], fibres], 1):
        text += f"{step} {step}.0004 {len(snapshot)} 0 0 1 0\n"
        for index, fibre in enumerate(snapshot):
            text += f"FILAMENT {index} 0 {len(fibre)} 0 0\n" + format_rows([(fibre.ravel() / 1e-3).tolist()])
        text += "BRANCHER 0 0\n1 2 3\n\n"
    return text.encode()


def write_vtk_legacy(fibres, version=4, is_binary=False):
    def format_array(values, dtype):
        return np.array(values, dtype).tobytes() + b"\n" if is_binary else format_rows([values]).encode()

    points, ends = np.vstack(fibres), np.cumsum(list(map(len, fibres)))
    content = f"# vtk DataFile Version {version}.1\nfibres\n{'BINARY' if is_binary else 'ASCII'}\n".encode()
    content += b"DATASET POLYDATA\nPOINTS %d double\n" % len(points) + format_array(
        points.ravel().tolist(), ">f8"
    )
    if version == 5:
        content += b"LINES %d %d\nOFFSETS vtktypeint64\n" % (len(fibres) + 1, len(points))
        content += format_array([0, *ends.tolist()], ">i8") + b"CONNECTIVITY vtktypeint64\n"
        return content + format_array(list(range(len(points))), ">i8")
    cells = [
        value for line in np.split(np.arange(len(points)), ends[:-1]) for value in (len(line), *line.tolist())
    ]
    return content + b"LINES %d %d\n" % (len(fibres), len(cells)) + format_array(cells, ">i4")


def write_vtp(fibres, points_payload=None):
    """Write PolyData whose arrays are compressed, and appended in base64."""
    points = np.vstack(fibres)
    arrays = [points_payload or points.tobytes(), np.arange(len(points), dtype="<i8").tobytes()]
    arrays.append(np.cumsum(list(map(len, fibres)), dtype="<i8").tobytes())
    appended, offsets = b"", []
    for array in arrays:
        block = zlib.compress(array)
        offsets.append(len(appended))
        appended += base64.b64encode(np.array([1, len(array), len(array), len(block)], "<u4").tobytes())
        appended += base64.b64encode(block)
    element = '<DataArray type="{}" Name="{}" format="appended" offset="{}"/>'.format
    return (
        '<?xml version="1.0"?>\n<VTKFile type="PolyData" compressor="vtkZLibDataCompressor">\n'
        "<PolyData><Piece>\n"
        f"<Points>{element('Float64', 'Points', offsets[0])}</Points>\n"
        f"<Lines>{element('Int64', 'connectivity', offsets[1])}"
        f"{element('Int64', 'offsets', offsets[2])}</Lines>\n"
        f'</Piece></PolyData>\n<AppendedData encoding="base64">\n'
        f"_{appended.decode()}\n</AppendedData>\n</VTKFile>\n"
    ).encode()


# Each format's writer, and the arguments of `read_filaments` that it needs
FORMATS = {
    "csv": (write_csv, {}),
    "gzip": (lambda fibres: gzip.compress(write_csv(fibres), mtime=0), {}),
    "npy": (write_npy, {}),
    "xlsx": (write_xlsx, {}),
    "amira": (write_amira, {}),
    "amira xlsx": (lambda fibres: write_workbook(build_amira_sheets(fibres)), {"scale": 1e-3}),
    "amira xml": (write_amira_xml, {"scale": 1e-3}),
    "imod": (write_imod, {"scale": PIXEL}),
    "soax": (write_soax, {"scale": PIXEL}),
    "tsoax": (write_tsoax, {"scale": PIXEL, "frame": 1}),
    "medyan": (write_medyan, {"frame": -1}),
    "vtk 4": (write_vtk_legacy, {}),
    "vtk 4 binary": (lambda fibres: write_vtk_legacy(fibres, 4, is_binary=True), {}),
    "vtk 5": (lambda fibres: write_vtk_legacy(fibres, 5), {}),
    "vtk 5 binary": (lambda fibres: write_vtk_legacy(fibres, 5, is_binary=True), {}),
    "vtp": (write_vtp, {}),
}

LAMMPS_DATA = """LAMMPS data file

4 atoms
5 bonds # with one diagonal
2 bond types
-5 5 xlo xhi
-5 5 ylo yhi
-0.5 0.5 zlo zhi

Masses

1 1.0

Bond Coeffs # harmonic

2 1.5 1.25
1 0.5 1.0

Atoms # full

3 1 1 0.0 1.0 1.0 0.0 0 0 0
1 1 1 0.0 0.0 0.0 0.0 0 0 0
2 1 1 0.0 1.0 0.0 0.0 0 0 0
4 1 1 0.0 0.0 1.0 0.0 0 0 0

Bonds

1 1 1 2
2 1 2 3
3 1 3 4
4 1 4 1
5 2 1 3 # the diagonal
"""
