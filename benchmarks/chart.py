"""Draws the contest's medians as an SVG."""

from kube_rebalancer.cluster.client.api import Json

_PANELS = (
    ("left", "Imbalance left, points"),
    ("replaced", "Pods replaced"),
    ("dipped", "Deployments that dipped"),
    ("seconds", "Seconds"),
)
_RIVALS = ("descheduler", "scale script")
_LABEL_WIDTH, _PANEL_WIDTH, _BAR_WIDTH, _ROW = 135, 185, 135, 22


def draw(contest: Json) -> str:
    parts, y = [], 0
    for scenario, results in contest.items():
        y += 30
        parts.append(f'<text x="10" y="{y}" font-weight="bold" font-size="15">{scenario}</text>')
        y += _ROW
        for column, (key, title) in enumerate(_PANELS):
            x = _LABEL_WIDTH + column * _PANEL_WIDTH
            parts.append(f'<text x="{x}" y="{y}" fill="#5b6675">{title}</text>')
            longest = max(each[key]["median"] for each in results.values()) or 1
            for row, (name, each) in enumerate(results.items(), 1):
                value, line = each[key]["median"], y + row * _ROW
                width, colour = value / longest * _BAR_WIDTH, "#9aa6b5" if name in _RIVALS else "#1f6fd0"
                parts.append(
                    f'<rect x="{x}" y="{line - 12}" width="{width:.0f}" height="15" fill="{colour}"/>'
                )
                parts.append(f'<text x="{x + width + 5:.0f}" y="{line}">{value:g}</text>')
        parts += [f'<text x="10" y="{y + row * _ROW}">{name}</text>' for row, name in enumerate(results, 1)]
        y += len(results) * _ROW
    size = f'width="{_LABEL_WIDTH + len(_PANELS) * _PANEL_WIDTH}" height="{y + 16}"'
    style = 'font-family="sans-serif" font-size="13" fill="#1c2430"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
