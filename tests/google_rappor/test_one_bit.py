import pytest

from hushtally.google_rappor.decoding import decode_files, upstream_csv


@pytest.mark.parametrize(("p", "q", "ones"), [(0.25, 0.75, 200), (0.5, 0.9, 310)])
def test_a_boolean_variable(tmp_path, p, q, ones):
    params, counts, listed = (tmp_path / name for name in ("params", "counts", "map"))
    params.write_text(f"k,h,m,p,q,f\n1,1,2,{p},{q},0\n")
    counts.write_text(f"500,{ones}\n" * 2)
    listed.write_text("TRUE,1,2\n")
    result = decode_files(params, counts, listed, is_map=True)
    [row] = result.estimates
    assert (row.value, row.count, result.unlisted.share) == pytest.approx(("TRUE", 300, 0.7))
    listed.write_bytes(upstream_csv(result))
    assert decode_files(params, counts, listed) == result
