import troth


def test_majority_tag_is_accepted_beside_minority_tags():
    tag_lists = (["red", "tall", "wet"], ["red", "old"], ["red", "tall"])
    rows = [
        {"source": source, "object": index, "value": tag_lists[(source + index) % 3]}
        for index in range(12)
        for source in range(3)
    ]
    assert sorted(troth.resolve(rows, kind="tags").answers["value"]) == ["red"] * 12 + ["tall"] * 12
